/* How the lines begin in which the survey answers the doctor. */
#pragma once

#define SURVEY_MPI "survey: mpi "
#define SURVEY_NODE "survey: node "
#define SURVEY_FILES_GOOD "survey: files are shared "
#define SURVEY_FILES_BAD "survey: files fail "
#define SURVEY_ROUND_GOOD "survey: quiesced "
#define SURVEY_ROUND_BAD "survey: not quiesced "
#define SURVEY_NOT_SAVED "survey: not saved "
#define SURVEY_WENT_ON "survey: went on "
