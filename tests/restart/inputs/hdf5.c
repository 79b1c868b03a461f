/* hdf5 STEPS: each step, all ranks add a row to a growing data set in result.h5. Its test compiles
 * it. */
#include <hdf5.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    WIDTH = 512
};

static hid_t must(hid_t result)
{
    if (result < 0) {
        exit(1);
    }
    return result;
}

static void add_row(hid_t data, hid_t transfer, hsize_t row, int rank, int ranks)
{
    long values[WIDTH];
    for (int i = 0; i < WIDTH; i++) {
        values[i] = (long)row * 1000003 + rank * WIDTH + i;
    }
    must(H5Dset_extent(data, (hsize_t[]){row + 1, (hsize_t)ranks * WIDTH}));
    hid_t in_file = must(H5Dget_space(data));
    hsize_t shape[] = {1, WIDTH};
    hid_t in_memory = must(H5Screate_simple(2, shape, NULL));
    must(H5Sselect_hyperslab(in_file, H5S_SELECT_SET, (hsize_t[]){row, (hsize_t)rank * WIDTH}, NULL,
                             shape, NULL));
    must(H5Dwrite(data, H5T_NATIVE_LONG, in_memory, in_file, transfer, values));
    must(H5Sclose(in_memory));
    must(H5Sclose(in_file));
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int rank = 0;
    int ranks = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);

    hid_t access = must(H5Pcreate(H5P_FILE_ACCESS));
    must(H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL));
    hid_t file = must(H5Fcreate("result.h5", H5F_ACC_TRUNC, H5P_DEFAULT, access));
    hsize_t width = (hsize_t)ranks * WIDTH;
    hid_t space =
        must(H5Screate_simple(2, (hsize_t[]){0, width}, (hsize_t[]){H5S_UNLIMITED, width}));
    hid_t layout = must(H5Pcreate(H5P_DATASET_CREATE));
    must(H5Pset_chunk(layout, 2, (hsize_t[]){8, WIDTH}));
    must(H5Pset_obj_track_times(layout, 0));
    hid_t data =
        must(H5Dcreate2(file, "rows", H5T_NATIVE_LONG, space, H5P_DEFAULT, layout, H5P_DEFAULT));
    hid_t transfer = must(H5Pcreate(H5P_DATASET_XFER));
    must(H5Pset_dxpl_mpio(transfer, H5FD_MPIO_COLLECTIVE));

    for (hsize_t row = 0; row < strtoul(argv[1], NULL, 10); row++) {
        add_row(data, transfer, row, rank, ranks);
        if (row % 50 == 0) {
            must(H5Fflush(file, H5F_SCOPE_GLOBAL));
        }
        usleep(5000);
    }
    must(H5Dclose(data));
    must(H5Fclose(file));
    MPI_Finalize();
    return 0;
}
