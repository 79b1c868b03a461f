// Uses each kind of callback of the C++ bindings that MPI-3 removed: once at the start, and again
// when the file "go" has appeared. Rank 0 prints what it sees.
#include <mpi.h>
#include <unistd.h>

#include <cstdio>

#define SAY(...) \
    (MPI::COMM_WORLD.Get_rank() == 0 && std::printf(__VA_ARGS__) && std::fflush(stdout))

static void append_digits(const void *input, void *in_out, int length, const MPI::Datatype &type)
{
    for (int i = 0; i < length && type == MPI::INT; i++) {
        int &digits = static_cast<int *>(in_out)[i];
        digits += 10 * static_cast<const int *>(input)[i];
    }
}

static void subtract(const void *input, void *in_out, int, const MPI::Datatype &)
{
    *static_cast<int *>(in_out) -= *static_cast<const int *>(input);
}

static void on_comm_error(MPI::Comm &comm, int *code, ...)
{
    SAY("error %d among %d\n", MPI::Get_error_class(*code), comm.Get_size());
}

static void on_file_error(MPI::File &file, int *code, ...)
{
    SAY("error %d in mode %d\n", MPI::Get_error_class(*code), file.Get_amode());
}

static int copy_attribute(const MPI::Comm &comm, int, void *state, void *value, void *copy,
                          bool &is_wanted)
{
    SAY("copy %s %s, topology %d\n", static_cast<char *>(state), static_cast<char *>(value),
        comm.Get_topology());
    *static_cast<void **>(copy) = value;
    is_wanted = true;
    return MPI::SUCCESS;
}

static int delete_attribute(MPI::Comm &comm, int, void *value, void *)
{
    SAY("delete %s among %d\n", static_cast<char *>(value), comm.Get_size());
    return MPI::SUCCESS;
}

struct Objects {
    MPI::Op digits;
    MPI::Op difference;
    MPI::Cartcomm handled;
    MPI::Intracomm throwing;
    MPI::File file;

    Objects()
    {
        digits.Init(append_digits, false);
        difference.Init(subtract, false);
        const int size = MPI::COMM_WORLD.Get_size();
        const bool is_periodic = false;
        handled = MPI::COMM_WORLD.Create_cart(1, &size, &is_periodic, false);
        handled.Set_errhandler(MPI::Comm::Create_errhandler(on_comm_error));
        static char state[] = "state";
        static char value[] = "value";
        handled.Set_attr(MPI::Comm::Create_keyval(copy_attribute, delete_attribute, state), value);
        throwing = MPI::COMM_WORLD.Dup();
        throwing.Set_errhandler(MPI::ERRORS_THROW_EXCEPTIONS);
        file = MPI::File::Open(MPI::COMM_WORLD, "/etc/passwd", MPI::MODE_RDONLY, MPI::INFO_NULL);
        file.Set_errhandler(MPI::File::Create_errhandler(on_file_error));
    }

    void use()
    {
        int own = 2 + 3 * MPI::COMM_WORLD.Get_rank();
        int results[2] = {0};
        MPI::COMM_WORLD.Allreduce(&own, &results[0], 1, MPI::INT, digits);
        MPI::COMM_WORLD.Allreduce(&own, &results[1], 1, MPI::INT, difference);
        SAY("reduced to %d and %d\n", results[0], results[1]);

        handled.Call_errhandler(MPI::ERR_TAG);
        handled.Send(&own, 1, MPI::INT, handled.Get_size(), 0);
        file.Call_errhandler(MPI::ERR_ARG);
        handled.Dup().Free();
        int key = MPI::Comm::Create_keyval(copy_attribute, delete_attribute, nullptr);
        MPI::Comm::Free_keyval(key);
        try {
            throwing.Send(&own, 1, MPI::INT, throwing.Get_size(), 0);
            SAY("returned\n");
        } catch (MPI::Exception &exception) {
            SAY("caught %d\n", exception.Get_error_class());
        }
        SAY("throws: %d\n", throwing.Get_errhandler() == MPI::ERRORS_THROW_EXCEPTIONS);
    }
};

int main(int argc, char **argv)
{
    MPI::Init(argc, argv);
    Objects objects;
    objects.use();
    while (access("go", F_OK) != 0) {
        MPI::COMM_WORLD.Iprobe(MPI::ANY_SOURCE, 0);
        usleep(1000);
    }
    objects.use();
    objects.file.Close();
    objects.digits.Free();
    MPI::Finalize();
}
