! stencil.c in Fortran.
!
!   mpifort $(pkg-config --variable=fortran_module ckptclient) stencil.f90 \
!       $(pkg-config --libs ckptclient) -o stencil
!   mpirun -n 4 ckptctl exec --dir snapshots --interval 10s -- ./stencil 100000 200000
program stencil
  use, intrinsic :: iso_c_binding
  use, intrinsic :: iso_fortran_env, only: error_unit
  use mpi
  use ckptclient
  implicit none

  integer, parameter :: rightward = 0, leftward = 1
  real(c_double), allocatable, target :: cells(:)
  integer, target, volatile :: step = 0
  character :: outbox(64 * (8 + MPI_BSEND_OVERHEAD))
  integer :: rank, ranks, left, right, count, steps, restored, i, ierror

  call MPI_Init(ierror)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierror)
  left = modulo(rank - 1, ranks)
  right = modulo(rank + 1, ranks)
  count = argument(1)
  steps = argument(2)
  allocate (cells(count))
  call MPI_Buffer_attach(outbox, size(outbox), ierror)

  call check(ckpt_protect("step", c_loc(step), c_sizeof(step)))
  call check(ckpt_protect("cells", c_loc(cells), count * c_sizeof(cells(1))))
  restored = ckpt_restore()
  call check(restored)
  if (restored == 0) then
    cells = [(1 + modulo(int(rank, c_long) * count + i, 1009_c_long), i = 0, count - 1)]
    call send_edges()
  end if

  do while (step < steps)
    call check(ckpt_safepoint())
    call advance()
    step = step + 1
    if (step < steps) call send_edges()
  end do

  call report()
  call MPI_Finalize(ierror)

contains

  integer function argument(number)
    integer, intent(in) :: number
    character(len=32) :: text
    integer :: status

    call get_command_argument(number, text)
    read (text, *, iostat=status) argument
    if (status /= 0) argument = 0
    if (argument < 1) error stop "usage: stencil CELLS_PER_RANK STEPS"
  end function

  subroutine check(result)
    integer, intent(in) :: result

    if (result < 0) then
      write (error_unit, "(4a)") "stencil: ", ckpt_strerror(result), ": ", ckpt_last_error()
      call MPI_Abort(MPI_COMM_WORLD, 1, ierror)
    end if
  end subroutine

  subroutine send_edges()
    call MPI_Bsend(cells(1), 1, MPI_DOUBLE_PRECISION, left, leftward, MPI_COMM_WORLD, ierror)
    call MPI_Bsend(cells(count), 1, MPI_DOUBLE_PRECISION, right, rightward, MPI_COMM_WORLD, ierror)
  end subroutine

  subroutine advance()
    real(c_double) :: before, beyond, here, after
    integer :: cell

    call MPI_Recv(before, 1, MPI_DOUBLE_PRECISION, left, rightward, MPI_COMM_WORLD, &
                  MPI_STATUS_IGNORE, ierror)
    call MPI_Recv(beyond, 1, MPI_DOUBLE_PRECISION, right, leftward, MPI_COMM_WORLD, &
                  MPI_STATUS_IGNORE, ierror)
    do cell = 1, count
      here = cells(cell)
      after = beyond
      if (cell < count) after = cells(cell + 1)
      cells(cell) = 0.25d0 * (before + after) + 0.5d0 * here
      before = here
    end do
  end subroutine

  subroutine report()
    real(c_double) :: own(1), energies(ranks)

    own = sum(cells**2)
    call MPI_Gather(own, 1, MPI_DOUBLE_PRECISION, energies, 1, MPI_DOUBLE_PRECISION, 0, &
                    MPI_COMM_WORLD, ierror)
    if (rank == 0) print "('rank ', i0, ': energy ', es24.17)", (i - 1, energies(i), i = 1, ranks)
  end subroutine

end program
