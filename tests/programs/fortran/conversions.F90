! One call for each way in which an argument differs between Fortran and C. The results go to the
! transcript, so the bare MPI says what is right.

#include "macros.inc"

module conversions
  use support
  use callbacks
  implicit none
  private
  public :: convert_all

contains

  subroutine arrays_of_requests()
    integer, parameter :: many = 200
    integer, asynchronous :: in(many)
    HANDLE(MPI_Request) :: requests(many)
    STATUS(status)
    STATUSES(statuses, many)
    integer :: i, index, count, indices(many)
    logical :: done

    do i = 1, many
      call MPI_Recv_init(in(i), 1, MPI_INTEGER, 0, i, MPI_COMM_SELF, requests(i), error)
    end do
    call MPI_Startall(many, requests, error)
    call MPI_Testany(many, requests, index, done, status, error)
    call note("none is done", [truth(done), index])
    call MPI_Testall(many, requests, done, statuses, error)
    call MPI_Testsome(many, requests, count, indices, statuses, error)
    call note("nor all, nor some", [truth(done), count])

    call MPI_Send(1500, 1, MPI_INTEGER, 0, 150, MPI_COMM_SELF, error)
    do while (.not. done)
      call MPI_Testany(many, requests, index, done, status, error)
    end do
    call note("any", [truth(done), index, FIELD(status, MPI_TAG), in(150)])
    call MPI_Send(10, 1, MPI_INTEGER, 0, 1, MPI_COMM_SELF, error)
    do while (count == 0)
      call MPI_Testsome(many, requests, count, indices, MPI_STATUSES_IGNORE, error)
    end do
    call note("some", [count, indices(1), in(1)])
    do i = 2, many
      if (i /= 150) call MPI_Send(10 * i, 1, MPI_INTEGER, 0, i, MPI_COMM_SELF, error)
    end do
    call MPI_Waitall(many, requests, statuses, error)
    call note("all", [FIELD_AT(statuses, 2, MPI_TAG), FIELD_AT(statuses, many, MPI_TAG), sum(in)])

    do i = 1, many
      call MPI_Request_free(requests(i), error)
    end do
    call MPI_Waitany(many, requests, index, status, error)
    call MPI_Waitsome(many, requests, count, indices, statuses, error)
    call note("only null ones", [index, count, truth(requests(many) == MPI_REQUEST_NULL)])
    call MPI_Waitall(0, requests, statuses, error)
    call note("an empty array", [error])
  end subroutine

  subroutine single_requests()
    integer, asynchronous :: in, buffer(1000)
    HANDLE(MPI_Request) :: request
    HANDLE(MPI_Message) :: message
    STATUS(status)
    type(c_ptr) :: address
    integer :: count
    logical :: found

    call MPI_Irecv(in, 1, MPI_INTEGER, 0, tag, MPI_COMM_SELF, request, error)
    call MPI_Request_get_status(request, found, status, error)
    call note("pending", [truth(found)])
    call MPI_Cancel(request, error)
    call MPI_Wait(request, status, error)
    call MPI_Test_cancelled(status, found, error)
    call note("cancelled", [truth(found), truth(request == MPI_REQUEST_NULL)])

    call MPI_Improbe(0, tag, MPI_COMM_SELF, found, message, status, error)
    call note("nothing to claim", [truth(found)])
    call MPI_Mprobe(MPI_PROC_NULL, tag, MPI_COMM_SELF, message, status, error)
    call note("from nobody", [truth(message == MPI_MESSAGE_NO_PROC)])
    call MPI_Mrecv(in, 1, MPI_INTEGER, message, MPI_STATUS_IGNORE, error)

    buffer = 0
    call MPI_Buffer_attach(buffer, 4000, error)
    call MPI_Bsend(77, 1, MPI_INTEGER, 0, tag, MPI_COMM_SELF, error)
    call MPI_Mprobe(0, tag, MPI_COMM_SELF, message, MPI_STATUS_IGNORE, error)
    call MPI_Imrecv(in, 1, MPI_INTEGER, message, request, error)
    call MPI_Wait(request, status, error)
    call MPI_Get_elements(status, MPI_INTEGER, count, error)
    call note("claimed", [in, count, truth(message == MPI_MESSAGE_NULL)])
    address = c_null_ptr
    call MPI_Buffer_detach(address, count, error)
    call note("detached", [count, truth(c_associated(address))])
  end subroutine

  subroutine datatypes()
    HANDLE(MPI_Datatype) :: pair, record, parts(2), matched
    integer(MPI_ADDRESS_KIND) :: addresses(2), lower, extent, position
    integer(MPI_COUNT_KIND) :: size
    integer :: integers(3), counts(3), combiner, length
    character(MPI_MAX_OBJECT_NAME) :: name
    character(4) :: packed

    call MPI_Type_contiguous(2, MPI_REAL, pair, error)
    addresses = [2_MPI_ADDRESS_KIND**33, 2_MPI_ADDRESS_KIND**33 + 16]
    call MPI_Type_create_struct(2, [1, 3], addresses, [MPI_LOGICAL, pair], record, error)
    call MPI_Type_get_extent(record, lower, extent, error)
    call MPI_Type_size_x(record, size, error)
    call note("extent", [truth(lower == addresses(1)), int(extent), int(size)])
    call MPI_Type_get_envelope(record, counts(1), counts(2), counts(3), combiner, error)
    call MPI_Type_get_contents(record, 3, 2, 2, integers, addresses, parts, error)
    call MPI_Type_size(parts(2), length, error)
    call note("contents", [counts, combiner, integers, truth(parts(1) == MPI_LOGICAL), length])
    call MPI_Type_free(parts(2), error)
    call MPI_Type_free(record, error)
    call MPI_Type_free(pair, error)

    call MPI_Type_match_size(MPI_TYPECLASS_REAL, 8, matched, error)
    call MPI_Type_get_name(matched, name, length, error)
    call note_text("matched", name)
    position = 0
    extent = 4
    call MPI_Pack_external("external32  ", 258, 1, MPI_INTEGER, packed, extent, position, error)
    call note("packed", [ichar(packed(3:3)), ichar(packed(4:4)), int(position)])
  end subroutine

#ifdef BINDING_MPIF_H
  ! Their addresses are plain INTEGERs, whose neighbours must stay as they are.
  subroutine datatypes_of_mpi_1()
    integer :: made(3), bounds(4), cells(2), i

    call MPI_Type_hvector(2, 1, -24, MPI_INTEGER, made(1), error)
    call MPI_Type_hindexed(2, [1, 1], [8, 40], MPI_INTEGER, made(2), error)
    call MPI_Type_struct(2, [1, 1], [-4, 12], [MPI_INTEGER, MPI_REAL], made(3), error)
    do i = 1, 3
      bounds = 99
      call MPI_Type_extent(made(i), bounds(3), error)
      call MPI_Type_ub(made(i), bounds(2), error)
      call MPI_Type_lb(made(i), bounds(1), error)
      call note("bounds", bounds)
      call MPI_Type_free(made(i), error)
    end do
#ifdef ON_OPENMPI
    ! An address on the stack does not fit in an INTEGER, and Open MPI cuts it short.
    call MPI_Address(cells(2), bounds(2), error)
    call MPI_Address(cells(1), bounds(1), error)
    call note("addresses", [bounds(2) - bounds(1), bounds(4)])
#endif
  end subroutine
#endif

  subroutine collectives()
    integer, asynchronous :: cells(2 * ranks), back(2 * ranks), out(2), in(2)
    integer, asynchronous :: counts(ranks), offsets(ranks)
    integer(MPI_ADDRESS_KIND) :: places(2)
    HANDLE(MPI_Datatype), asynchronous :: types(ranks), predefined(ranks)
    HANDLE(MPI_Datatype) :: pair
    HANDLE(MPI_Request) :: request
    HANDLE(MPI_Comm) :: graph
    integer :: i, in_degree, out_degree, sources(1), destinations(1)
    logical :: weighted

    call MPI_Type_contiguous(2, MPI_INTEGER, pair, error)
    call MPI_Type_commit(pair, error)
    cells = [(100 * rank + i, i = 1, 2 * ranks)]
    counts = 1
    offsets = [(8 * i, i = 0, ranks - 1)]
    types = pair
    call MPI_Alltoallw(MPI_IN_PLACE, counts, offsets, types, cells, counts, offsets, types, &
                       MPI_COMM_WORLD, error)
    call note("transposed", cells)
    ! In place and with a derived datatype, Open MPI 4's own binding crashes.
    predefined = MPI_2INTEGER
    call MPI_Ialltoallw(cells, counts, offsets, predefined, back, counts, offsets, predefined, &
                        MPI_COMM_WORLD, request, error)
    call MPI_Wait(request, MPI_STATUS_IGNORE, error)
    call note("transposed back", back)

    call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, [left], MPI_UNWEIGHTED, 1, [right], &
                                        MPI_UNWEIGHTED, MPI_INFO_NULL, .false., graph, error)
    call MPI_Dist_graph_neighbors_count(graph, in_degree, out_degree, weighted, error)
    call MPI_Dist_graph_neighbors(graph, 1, sources, MPI_UNWEIGHTED, 1, destinations, &
                                  MPI_UNWEIGHTED, error)
    call note("ring", [in_degree, out_degree, truth(weighted), sources, destinations])
    out = [rank, -rank]
    places = 0
    call MPI_Neighbor_alltoallw(out, counts, places, types, in, counts, places, types, graph, error)
    call note("from the left", in)
    call MPI_Comm_free(graph, error)
    call MPI_Type_free(pair, error)

    call MPI_Dist_graph_create_adjacent(MPI_COMM_SELF, 0, sources, MPI_WEIGHTS_EMPTY, 0, &
                                        destinations, MPI_WEIGHTS_EMPTY, MPI_INFO_NULL, .false., &
                                        graph, error)
    call MPI_Dist_graph_neighbors_count(graph, in_degree, out_degree, weighted, error)
    call note("no edges", [in_degree, out_degree, truth(weighted)])
    call MPI_Comm_free(graph, error)
  end subroutine

  subroutine groups_and_communicators()
    HANDLE(MPI_Group) :: all, some, none
    HANDLE(MPI_Comm), asynchronous :: copy
    HANDLE(MPI_Comm) :: part
    HANDLE(MPI_Request) :: request
    integer :: translated(2), relation

    call MPI_Comm_group(MPI_COMM_WORLD, all, error)
    call MPI_Group_range_incl(all, 2, reshape([3, 3, 1, 0, 2, 2], [3, 2]), some, error)
    call MPI_Group_translate_ranks(some, 2, [0, 2], all, translated, error)
    call MPI_Group_difference(some, all, none, error)
    call MPI_Comm_create(MPI_COMM_WORLD, some, part, error)
    call note("groups", [translated, truth(none == MPI_GROUP_EMPTY), truth(part == MPI_COMM_NULL)])
    if (part /= MPI_COMM_NULL) call MPI_Comm_free(part, error)
    call MPI_Group_free(some, error)
    call MPI_Group_free(all, error)

    call MPI_Comm_idup(MPI_COMM_WORLD, copy, request, error)
    call MPI_Wait(request, MPI_STATUS_IGNORE, error)
    call MPI_Comm_compare(copy, MPI_COMM_WORLD, relation, error)
    call MPI_Comm_free(copy, error)
    call MPI_Comm_get_parent(part, error)
    call note("communicators", [relation, truth(part == MPI_COMM_NULL)])
  end subroutine

  subroutine strings()
    HANDLE(MPI_Info) :: info
    character(MPI_MAX_ERROR_STRING) :: message
    character(MPI_MAX_INFO_KEY) :: key
    character(12) :: value
    integer :: length
    logical :: found

    call MPI_Info_create(info, error)
    call MPI_Info_set(info, "  two words ", "  dark blue  ", error)
    key = repeat("x", len(key))
    call MPI_Info_get_nthkey(info, 0, key, error)
    call note_text("key", key)
    call MPI_Info_get_valuelen(info, key, length, found, error)
    call note("length", [length, truth(found)])
    value = repeat("x", len(value))
    call MPI_Info_get(info, key, len(value), value, found, error)
    call note_text("value", value)
#ifdef ON_OPENMPI
    ! Only Open MPI's bindings are the layer's.
    call MPI_Info_get(info, "other", len(value), value, found, error)
    call note_text("untouched", value)
#endif
#ifdef HAS_MPI_4
    length = 0
    call MPI_Info_get_string(info, key, length, value, found, error)
    call note("needed", [length, truth(found)])
#endif
    call MPI_Info_free(info, error)

    message = repeat("x", len(message))
    call MPI_Error_string(MPI_ERR_TAG, message, length, error)
    call note_text("error", trim(message))
    call note("its length", [length])
  end subroutine

  subroutine environment()
    integer :: version(2)
    logical :: initialized, finalized, is_main
    double precision :: before

    before = MPI_Wtime()
    call MPI_Pcontrol(1)
    call MPI_Get_version(version(1), version(2), error)
    call MPI_Initialized(initialized, error)
    call MPI_Finalized(finalized, error)
    call MPI_Is_thread_main(is_main, error)
    call note("state", [version, truth(initialized), truth(finalized), truth(is_main)])
    CHECK(MPI_Wtime() >= before .and. MPI_Wtime() < before + 600)
    CHECK(MPI_Wtick() > 0 .and. MPI_Wtick() < 1)
  end subroutine

#ifndef BINDING_MPIF_H
  subroutine memory()
    integer(MPI_ADDRESS_KIND), parameter :: size = 400
    type(c_ptr) :: address
    integer, pointer :: cells(:)

    call MPI_Alloc_mem(size, MPI_INFO_NULL, address, error)
    call c_f_pointer(address, cells, [100])
    cells = 3
    call note("allocated", [error, sum(cells)])
    call MPI_Free_mem(cells, error)
  end subroutine
#endif

  subroutine convert_all()
    call arrays_of_requests()
    call single_requests()
    call datatypes()
#ifdef BINDING_MPIF_H
    call datatypes_of_mpi_1()
#else
    call memory()
#endif
    call collectives()
    call groups_and_communicators()
    call strings()
    call environment()
    call call_back_all()
  end subroutine

end module
