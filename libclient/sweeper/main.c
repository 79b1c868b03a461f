/* ckpt-sweeper DIR ID: removes a snapshot that has been retired, so that no round waits for that.
 */
#include <stdlib.h>

#include "common/settings/option.h"
#include "common/text.h"
#include "libclient/store/commit.h"

int main(int argc, char **argv)
{
    if (argc != 3) {
        tell_user("ckpt-sweeper is for 'ckptctl exec --dir' to run");
        return 2;
    }
    store_remove_retired(argv[1], count_or_zero(argv[2]));
    return EXIT_SUCCESS;
}
