! diffusion STEPS: heat spreads over a ring of ranks, which write to result.RANK.
program diffusion
  use mpi_f08
  implicit none
  integer, parameter :: cells = 1000
  double precision, asynchronous :: field(0:cells + 1)
  double precision :: peak, earlier(cells)
  type(MPI_Comm) :: ring
  type(MPI_Request) :: requests(4)
  integer :: rank, ranks, left, right, step, steps, result, scratch, i
  character(len=32) :: text

  interface
    subroutine usleep(microseconds) bind(c)
      use, intrinsic :: iso_c_binding
      integer(c_int), value :: microseconds
    end subroutine
  end interface

  call MPI_Init()
  call get_command_argument(1, text)
  read (text, *) steps
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  call MPI_Cart_create(MPI_COMM_WORLD, 1, [ranks], [.true.], .false., ring)
  call MPI_Comm_rank(ring, rank)
  call MPI_Cart_shift(ring, 0, 1, left, right)
  field = [(sin(dble(i * (rank + 1))), i = 0, cells + 1)]

  write (text, '("result.", i0)') rank
  open (newunit=result, file=text, status='replace')
  open (newunit=scratch, status='scratch', form='unformatted')
  write (scratch) field(1:cells)

  do step = 1, steps
    call MPI_Irecv(field(0), 1, MPI_DOUBLE_PRECISION, left, 0, ring, requests(1))
    call MPI_Irecv(field(cells + 1), 1, MPI_DOUBLE_PRECISION, right, 1, ring, requests(2))
    call MPI_Isend(field(cells), 1, MPI_DOUBLE_PRECISION, right, 0, ring, requests(3))
    call MPI_Isend(field(1), 1, MPI_DOUBLE_PRECISION, left, 1, ring, requests(4))
    call usleep(5000)
    call MPI_Waitall(4, requests, MPI_STATUSES_IGNORE)

    rewind (scratch)
    read (scratch) earlier
    field(1:cells) = (field(0:cells - 1) + field(2:cells + 1) + earlier) / 3
    rewind (scratch)
    write (scratch) field(1:cells)

    peak = maxval(field)
    call MPI_Allreduce(MPI_IN_PLACE, peak, 1, MPI_DOUBLE_PRECISION, MPI_MAX, ring)
    write (result, '(i6, 2es25.17)') step, peak, sum(field)
    flush (result)
  end do
  close (result)
  call MPI_Finalize()
end program
