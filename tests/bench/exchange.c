/* exchange ROUNDS: back-to-back all-to-alls of 16 KB. Prints their seconds. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { BYTES = 16384 };

int main(int argc, char **argv) {
    int rank, size, rounds = atoi(argv[1]);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    char *out = calloc(size, BYTES), *in = calloc(size, BYTES);
    MPI_Barrier(MPI_COMM_WORLD);
    double began = MPI_Wtime();
    for (int round = 0; round < rounds; round++)
        MPI_Alltoall(out, BYTES, MPI_BYTE, in, BYTES, MPI_BYTE, MPI_COMM_WORLD);
    if (rank == 0) printf("%f\n", MPI_Wtime() - began);
    MPI_Finalize();
    return 0;
}
