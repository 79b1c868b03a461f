! Starts copies of the program, each of which sends back the arguments that it was given.

#include "macros.inc"

module spawning
  use support
  implicit none
  private
  public :: spawn_or_report

contains

  subroutine print_reports(children, count)
    HANDLE(MPI_Comm) :: children
    integer :: count, child
    character(40) :: report

    do child = 0, count - 1
      call MPI_Recv(report, len(report), MPI_CHARACTER, child, tag, children, MPI_STATUS_IGNORE, &
                    error)
      print '(a)', trim(report)
    end do
    call MPI_Comm_disconnect(children, error)
  end subroutine

  subroutine spawn()
    character(1000) :: commands(2)
    character(10) :: arguments(2, 3)
    HANDLE(MPI_Comm) :: children
    integer :: codes(2)

    call get_command_argument(0, commands(1))
    commands(2) = commands(1)
    arguments(1, :) = [character(10) :: "one", " two words", ""]
    arguments(2, :) = [character(10) :: "three", "", "unused"]
    call MPI_Comm_spawn(commands(1), arguments(1, :), 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &
                        children, MPI_ERRCODES_IGNORE, error)
    call print_reports(children, 1)
    codes = -1
    call MPI_Comm_spawn_multiple(2, commands, arguments, [1, 1], [MPI_INFO_NULL, MPI_INFO_NULL], &
                                 0, MPI_COMM_SELF, children, codes, error)
    CHECK(all(codes == MPI_SUCCESS))
    call print_reports(children, 2)
  end subroutine

  subroutine spawn_or_report()
    HANDLE(MPI_Comm) :: parent
    character(40) :: report, argument
    integer :: i

    call MPI_Comm_get_parent(parent, error)
    if (parent == MPI_COMM_NULL) then
      call spawn()
      return
    end if
    report = ""
    do i = 1, command_argument_count()
      call get_command_argument(i, argument)
      report = trim(report) // "<" // trim(argument) // ">"
    end do
    call MPI_Send(report, len(report), MPI_CHARACTER, 0, tag, parent, error)
    call MPI_Comm_disconnect(parent, error)
  end subroutine

end module
