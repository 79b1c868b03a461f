! What is particular to Fortran, across pauses: its handles, statuses, sentinels, logicals, strings,
! indices and callbacks.

#include "macros.inc"

module rounds
  use support
  implicit none

  integer :: errors_handled = 0, deletions = 0
  HANDLE(MPI_Comm) :: expected_comm

contains

  subroutine messages_in_flight()
    double precision, allocatable, asynchronous :: out(:), in(:)
    HANDLE(MPI_Request) :: sends(3)
    HANDLE(MPI_Message) :: message
    STATUS(status)
    integer :: i, count
    logical :: found

    out = [(rank + i / 8d0, i = 1, large)]
    allocate(in(large))
    call MPI_Isend(out, large, MPI_DOUBLE_PRECISION, right, tag, MPI_COMM_WORLD, sends(1), error)
    call MPI_Issend(out, 3, MPI_DOUBLE_PRECISION, right, tag, MPI_COMM_WORLD, sends(2), error)
    call MPI_Isend(out, 5, MPI_DOUBLE_PRECISION, right, other_tag, MPI_COMM_WORLD, sends(3), error)
    call expect_drained(3)
    call pause_polling()

    call MPI_Test(sends(2), found, MPI_STATUS_IGNORE, error)
    CHECK(.not. found)
    call MPI_Barrier(MPI_COMM_WORLD, error)
    call MPI_Mprobe(MPI_ANY_SOURCE, other_tag, MPI_COMM_WORLD, message, status, error)
    call MPI_Mrecv(in, large, MPI_DOUBLE_PRECISION, message, status, error)
    call MPI_Get_count(status, MPI_DOUBLE_PRECISION, count, error)
    CHECK(count == 5 .and. message == MPI_MESSAGE_NULL)
    call MPI_Recv(in, large, MPI_DOUBLE_PRECISION, left, MPI_ANY_TAG, MPI_COMM_WORLD, status, error)
    CHECK(FIELD(status, MPI_SOURCE) == left .and. FIELD(status, MPI_TAG) == tag)
    CHECK(all(in == out - rank + left))
    call MPI_Recv(in, 3, MPI_DOUBLE_PRECISION, left, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
    call MPI_Waitall(3, sends, MPI_STATUSES_IGNORE, error)
    CHECK(error == MPI_SUCCESS .and. sends(3) == MPI_REQUEST_NULL)
  end subroutine

  subroutine pending_requests()
    integer, asynchronous :: in(3)
    HANDLE(MPI_Request) :: requests(3)
    STATUS(status)
    STATUSES(statuses, 3)
    integer :: index, count, indices(3)

    call MPI_Irecv(in(1), 1, MPI_INTEGER, left, 1, MPI_COMM_WORLD, requests(1), error)
    call MPI_Irecv(in(2), 1, MPI_INTEGER, left, 2, MPI_COMM_WORLD, requests(2), error)
    call MPI_Recv_init(in(3), 1, MPI_INTEGER, left, 3, MPI_COMM_WORLD, requests(3), error)
    call MPI_Start(requests(3), error)
    call pause_polling()

    call MPI_Send(20, 1, MPI_INTEGER, right, 2, MPI_COMM_WORLD, error)
    call MPI_Waitany(3, requests, index, status, error)
    CHECK(FIELD(status, MPI_TAG) == 2 .and. in(2) == 20)
#if !defined(BINDING_MPI_F08) || !defined(ON_MPICH)
    ! MPICH 4.0's mpi_f08 counts these from zero.
    CHECK(index == 2)
#endif
    call MPI_Barrier(MPI_COMM_WORLD, error)
    call MPI_Send(30, 1, MPI_INTEGER, right, 3, MPI_COMM_WORLD, error)
    call MPI_Waitsome(3, requests, count, indices, statuses, error)
    CHECK(count == 1 .and. FIELD_AT(statuses, 1, MPI_TAG) == 3)
    CHECK(in(3) == 30 .and. requests(3) /= MPI_REQUEST_NULL)
    call MPI_Barrier(MPI_COMM_WORLD, error)
    call MPI_Send(10, 1, MPI_INTEGER, right, 1, MPI_COMM_WORLD, error)
    call MPI_Waitall(3, requests, statuses, error)
    CHECK(FIELD_AT(statuses, 1, MPI_SOURCE) == left .and. in(1) == 10)
    call MPI_Request_free(requests(3), error)
  end subroutine

  subroutine blocked_in_calls()
    integer :: number

    if (rank == 0) then
      call pause_polling()
      call MPI_Send(5, 1, MPI_INTEGER, 1, tag, MPI_COMM_WORLD, error)
    else if (rank == 1) then
      call pause_inside("MPI_Recv" // c_null_char)
      call MPI_Recv(number, 1, MPI_INTEGER, 0, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
      CHECK(number == 5)
    else
      call pause_inside("MPI_Barrier" // c_null_char)
    end if
    call MPI_Barrier(MPI_COMM_WORLD, error)
  end subroutine

  subroutine sentinels_and_datatypes()
    integer, volatile :: first, second
    integer, asynchronous :: out(2)
    integer :: total, counts(ranks), offsets(ranks), each(ranks), got(ranks), i
    integer(MPI_ADDRESS_KIND) :: addresses(2)
    HANDLE(MPI_Datatype) :: both, types(ranks)
    HANDLE(MPI_Request) :: send

    types = MPI_INTEGER
    call MPI_Get_address(first, addresses(1), error)
    call MPI_Get_address(second, addresses(2), error)
    call MPI_Type_create_struct(2, [1, 1], addresses, types(1:2), both, error)
    call MPI_Type_commit(both, error)
    out = [rank, 10 * rank]
    call MPI_Isend(out, 2, MPI_INTEGER, right, tag, MPI_COMM_WORLD, send, error)
    call expect_drained(1)
    call pause_polling()

    call MPI_Recv(MPI_BOTTOM, 1, both, left, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
    CHECK(first == left .and. second == 10 * left)
    call MPI_Wait(send, MPI_STATUS_IGNORE, error)
    call MPI_Type_free(both, error)
    CHECK(both == MPI_DATATYPE_NULL)
    total = rank
    call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
    CHECK(total == 6)
    counts = 1
    offsets = [(4 * i, i = 0, ranks - 1)]
    each = offsets + rank
    call MPI_Alltoallw(each, counts, offsets, types, got, counts, offsets, types, MPI_COMM_WORLD, &
                       error)
    CHECK(all(got == 4 * rank + offsets / 4))
  end subroutine

  subroutine logicals_and_strings()
    HANDLE(MPI_Comm) :: grid, row
    HANDLE(MPI_Info) :: info
    character(MPI_MAX_OBJECT_NAME) :: name
    character(8) :: text
    integer :: length, sizes(2), place(2), size
    logical :: periodic(2), found

    call MPI_Cart_create(MPI_COMM_WORLD, 2, [2, 2], [.true., .false.], .false., grid, error)
    call MPI_Comm_set_name(grid, "the grid   ", error)
    call MPI_Info_create(info, error)
    call MPI_Info_set(info, " colour ", "blue  ", error)
    call pause_polling()

    call MPI_Comm_get_name(grid, name, length, error)
    CHECK(name == "the grid" .and. length == 8)
    call MPI_Cart_get(grid, 2, sizes, periodic, place, error)
    CHECK(periodic(1) .and. .not. periodic(2) .and. place(1) == rank / 2)
    call MPI_Cart_sub(grid, [.false., .true.], row, error)
    call MPI_Comm_size(row, size, error)
    CHECK(size == 2)
    call MPI_Info_get(info, "colour", 8, text, found, error)
    CHECK(found .and. text == "blue")
    call MPI_Info_free(info, error)
    call MPI_Comm_free(row, error)
    call MPI_Comm_free(grid, error)
    CHECK(grid == MPI_COMM_NULL)
  end subroutine

#ifdef BINDING_MPI_F08
  subroutine keep_first(from, into, count, datatype)
    type(c_ptr), value :: from, into
    integer, pointer :: first(:), second(:)
#else
  subroutine keep_first(first, second, count, datatype)
    integer :: first(*), second(*)
#endif
    integer :: count
    HANDLE(MPI_Datatype) :: datatype

#ifdef BINDING_MPI_F08
    call c_f_pointer(from, first, [count])
    call c_f_pointer(into, second, [count])
#endif
    CHECK(datatype == MPI_INTEGER)
    second(1:count) = first(1:count)
  end subroutine

  subroutine note_error(comm, code)
    HANDLE(MPI_Comm) :: comm
    integer :: code

    CHECK(comm == expected_comm .and. code /= MPI_SUCCESS)
    errors_handled = errors_handled + 1
  end subroutine

  subroutine copy_and_add(comm, key, extra, value, copy, keep, code)
    HANDLE(MPI_Comm) :: comm
    integer :: key, code
    integer(MPI_ADDRESS_KIND) :: extra, value, copy
    logical :: keep

    CHECK(comm == expected_comm)
    copy = value + extra
    keep = .true.
    code = MPI_SUCCESS
  end subroutine

  subroutine count_deletion(comm, key, value, extra, code)
    HANDLE(MPI_Comm) :: comm
    integer :: key, code
    integer(MPI_ADDRESS_KIND) :: value, extra

#ifdef ON_MPICH
    ! Open MPI has given up the handle by now.
    CHECK(comm == expected_comm)
#endif
    deletions = deletions + int(value)
    code = MPI_SUCCESS
  end subroutine

  subroutine callbacks()
    HANDLE(MPI_Comm) :: comm, copy
    HANDLE(MPI_Op) :: op
    HANDLE(MPI_Errhandler) :: handler
    integer(MPI_ADDRESS_KIND) :: extra, value
    integer :: key, first
    logical :: found

    call MPI_Comm_dup(MPI_COMM_WORLD, comm, error)
    expected_comm = comm
    call MPI_Op_create(keep_first, .false., op, error)
    call MPI_Comm_create_errhandler(note_error, handler, error)
    call MPI_Comm_set_errhandler(comm, handler, error)
    call MPI_Errhandler_free(handler, error)
    extra = 5
    value = 100
    call MPI_Comm_create_keyval(copy_and_add, count_deletion, key, extra, error)
    call MPI_Comm_set_attr(comm, key, value, error)
    call pause_polling()

    call MPI_Allreduce(rank + 10, first, 1, MPI_INTEGER, op, comm, error)
    CHECK(first == 10)
    call MPI_Op_free(op, error)
    call MPI_Send(first, 1, MPI_INTEGER, 0, -7, comm, error)
    CHECK(errors_handled == 1)
    call MPI_Comm_dup(comm, copy, error)
    call MPI_Comm_get_attr(copy, key, value, found, error)
    CHECK(found .and. value == 105)
    call MPI_Comm_free(comm, error)
    expected_comm = copy
    call MPI_Comm_free(copy, error)
    CHECK(deletions == 205)
    call MPI_Comm_free_keyval(key, error)
    ! Fortran gets the value itself, where C gets a pointer to it.
    call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, value, found, error)
    CHECK(found .and. value >= 32767 .and. value <= huge(0))
  end subroutine

  subroutine handles_shared_with_c()
    HANDLE(MPI_Comm) :: mirror
    HANDLE(MPI_Request) :: send, receive
    integer, asynchronous :: out, in
    integer :: source

    call MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, mirror, error)
    out = rank
    call bridge_isend(out, rank, tag, NUMBER(mirror), NUMBER(send))
    call expect_drained(1)
    call pause_polling()

    call MPI_Irecv(in, 1, MPI_INTEGER, MPI_ANY_SOURCE, tag, mirror, receive, error)
    call bridge_wait(NUMBER(receive), source)
    CHECK(source == rank .and. in == ranks - 1 - rank)
    call MPI_Wait(send, MPI_STATUS_IGNORE, error)
    call MPI_Comm_free(mirror, error)
  end subroutine

  subroutine open_file()
    HANDLE(MPI_File) :: file
    integer(MPI_OFFSET_KIND) :: offset
    integer :: number

    call MPI_File_open(MPI_COMM_WORLD, "fortran.data  ", &
                       MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, &
                       MPI_INFO_NULL, file, error)
    CHECK(error == MPI_SUCCESS)
    offset = 4 * rank
    call MPI_File_write_at_all(file, offset, rank, 1, MPI_INTEGER, MPI_STATUS_IGNORE, error)
    call MPI_Barrier(MPI_COMM_WORLD, error)
    call pause_polling()

    offset = 4 * left
    call MPI_File_read_at_all(file, offset, number, 1, MPI_INTEGER, MPI_STATUS_IGNORE, error)
    CHECK(number == left)
    call MPI_File_close(file, error)
  end subroutine

  subroutine open_epoch()
    HANDLE(MPI_Win) :: window
    integer, volatile :: memory
    integer(MPI_ADDRESS_KIND) :: size, offset

    size = 4
    offset = 0
    call MPI_Win_create(memory, size, 4, MPI_INFO_NULL, MPI_COMM_WORLD, window, error)
    call MPI_Win_fence(0, window, error)
    call MPI_Put(rank, 1, MPI_INTEGER, right, offset, 1, MPI_INTEGER, window, error)
    call pause_polling()

    call MPI_Win_fence(0, window, error)
    CHECK(memory == left)
    call MPI_Win_free(window, error)
  end subroutine

end module
