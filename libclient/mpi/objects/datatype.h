/* Derived datatypes, which are recreated by repeating the calls that made them. */
#pragma once

#include "libclient/mpi/core/recipe.h"

/* Runs a constructor, and takes its recipe over. */
int datatype_construct(struct recipe *recipe, MPI_Datatype *handle);
int datatype_commit(const MPI_Datatype *handle);
int datatype_free(MPI_Datatype *handle);
void datatype_note_name(MPI_Datatype handle, const char *name);

/* Gives the program one more handle to a datatype, for it to free. */
MPI_Datatype datatype_hand_out(MPI_Datatype handle);
/* Frees a real datatype that the MPI has handed out, unless it is one that must not be freed. */
void datatype_discard_real(MPI_Datatype real);
/* After MPI_Type_get_contents: replaces the real datatypes with those that the program gave. */
void datatype_translate_contents(MPI_Datatype handle, MPI_Datatype *contents);

/* The program's handle for a real one. From any thread, inside the gate or not. */
MPI_Datatype datatype_virtual(MPI_Datatype real);

/* Around objects_recreate(). */
void datatypes_forget_real(void);
void datatypes_restore_names(void);
