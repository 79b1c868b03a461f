#include "tools/ckptctl/doctor/findings.h"

#include "common/must.h"
#include "tools/ckptctl/cli/output.h"

void findings_add(struct findings *findings, enum verdict verdict, const char *subject,
                  const char *text, const char *remedy)
{
    static const struct {
        const char *word;
        enum colour colour;
    } styles[] = {{"ok", COLOUR_GOOD}, {"warning", COLOUR_BUSY}, {"failed", COLOUR_BAD}};
    findings->any_failed |= verdict == VERDICT_FAILED;
    if (findings->list) {
        json_array_append_new(findings->list,
                              json_pack("{sosssoso}", "check", json_text(subject), "verdict",
                                        styles[verdict].word, "detail", json_text(text), "remedy",
                                        json_text_or_null(remedy)));
        return;
    }
    AUTO_FREE char *label = must_format("%-9s", styles[verdict].word);
    print_coloured(styles[verdict].colour, label);
    say("%s: %s", subject, text);
    if (*remedy) {
        say("%-9sTo mend: %s", "", remedy);
    }
    fflush(stdout);
}
