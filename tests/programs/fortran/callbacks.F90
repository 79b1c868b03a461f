! Attributes, and the callbacks that rounds.F90 lacks. The results go to the transcript.

#include "macros.inc"

module callbacks
  use support
  implicit none
  private
  public :: call_back_all

contains

  subroutine copy_doubled(datatype, key, extra, value, copy, keep, code)
    HANDLE(MPI_Datatype) :: datatype
    integer :: key, code
    integer(MPI_ADDRESS_KIND) :: extra, value, copy
    logical :: keep

    call note("copying", [truth(datatype == MPI_REAL), int(extra), int(value / 2**30)])
    copy = 2 * value
    keep = .true.
    code = MPI_SUCCESS
  end subroutine

  subroutine note_deletion(datatype, key, value, extra, code)
    HANDLE(MPI_Datatype) :: datatype
    integer :: key, code
    integer(MPI_ADDRESS_KIND) :: value, extra

    call note("deleting", [int(extra), int(value / 2**30)])
    code = MPI_SUCCESS
  end subroutine

  subroutine attributes_of_datatypes()
    integer(MPI_ADDRESS_KIND), save :: extra = -3
    integer(MPI_ADDRESS_KIND) :: value
    HANDLE(MPI_Datatype) :: copy
    integer :: key
    logical :: found

    call MPI_Type_create_keyval(copy_doubled, note_deletion, key, extra, error)
    value = -2_MPI_ADDRESS_KIND**40
    call MPI_Type_set_attr(MPI_REAL, key, value, error)
    call MPI_Type_dup(MPI_REAL, copy, error)
    call MPI_Type_get_attr(copy, key, value, found, error)
    call note("copied", [truth(found), int(value / 2**30)])
    call MPI_Type_free(copy, error)
    call MPI_Type_delete_attr(MPI_REAL, key, error)
    call MPI_Type_get_attr(MPI_REAL, key, value, found, error)
    call MPI_Type_free_keyval(key, error)
    call note("deleted", [truth(found), truth(key == MPI_KEYVAL_INVALID)])
  end subroutine

  ! The predefined callbacks are code in the library that the program was linked with.
  subroutine attributes_of_communicators()
    integer(MPI_ADDRESS_KIND), save :: extra = 0
    integer(MPI_ADDRESS_KIND) :: value
    HANDLE(MPI_Comm) :: comm, copy
    integer :: kept, dropped
    logical :: found

    call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, kept, extra, error)
    call MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, dropped, extra, &
                                error)
    call MPI_Comm_dup(MPI_COMM_SELF, comm, error)
    value = 55
    call MPI_Comm_set_attr(comm, kept, value, error)
    call bridge_set_attribute(NUMBER(comm), dropped)
    call MPI_Comm_get_attr(comm, dropped, value, found, error)
    call note("set in C", [truth(found), int(value)])
    call MPI_Comm_dup(comm, copy, error)
    call MPI_Comm_get_attr(copy, dropped, value, found, error)
    call note("read in C", [truth(found), bridge_read_attribute(NUMBER(copy), kept, 8)])
    call MPI_Comm_free(copy, error)
    call MPI_Comm_free(comm, error)
    call MPI_Comm_free_keyval(kept, error)
    call MPI_Comm_free_keyval(dropped, error)

    call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, value, found, error)
    call note("highest tag", [truth(found), int(value)])
    call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, value, found, error)
    call note("application", [truth(found), int(value)])
  end subroutine

  subroutine attributes_of_windows()
    integer(MPI_ADDRESS_KIND), parameter :: size = 24
    integer(MPI_ADDRESS_KIND) :: base, values(3)
    integer, asynchronous :: cells(6)
    HANDLE(MPI_Win) :: window
    logical :: found

    call MPI_Win_create(cells, size, 4, MPI_INFO_NULL, MPI_COMM_WORLD, window, error)
    call MPI_Get_address(cells, base, error)
    call MPI_Win_get_attr(window, MPI_WIN_BASE, values(1), found, error)
    call MPI_Win_get_attr(window, MPI_WIN_SIZE, values(2), found, error)
    call MPI_Win_get_attr(window, MPI_WIN_DISP_UNIT, values(3), found, error)
    call note("window", [truth(values(1) == base), int(values(2:3))])
    call MPI_Win_free(window, error)
  end subroutine

#ifdef BINDING_MPIF_H
  subroutine copy_integer(comm, key, extra, value, copy, keep, code)
    integer :: comm, key, extra, value, copy, code
    logical :: keep

    copy = value + extra
    keep = .true.
    code = MPI_SUCCESS
  end subroutine

  subroutine note_integer(comm, key, value, extra, code)
    integer :: comm, key, value, extra, code

    call note("deleting an integer", [value, extra])
    code = MPI_SUCCESS
  end subroutine

  subroutine attributes_of_mpi_1()
    integer, save :: extra = -1
    integer(MPI_ADDRESS_KIND) :: wide
    integer :: comm, key, values(2)
    logical :: found

    call MPI_Keyval_create(copy_integer, note_integer, key, extra, error)
    call MPI_Attr_put(MPI_COMM_SELF, key, -20, error)
    call MPI_Comm_dup(MPI_COMM_SELF, comm, error)
    values = 99
    call MPI_Attr_get(comm, key, values(1), found, error)
    call MPI_Comm_get_attr(comm, key, wide, found, error)
    call note("integer", [values, truth(wide == -21), bridge_read_attribute(comm, key, 4)])
    call MPI_Attr_get(MPI_COMM_WORLD, MPI_TAG_UB, values(1), found, error)
    call note("highest tag as an integer", values)
    call MPI_Comm_free(comm, error)
    call MPI_Attr_delete(MPI_COMM_SELF, key, error)
    call MPI_Keyval_free(key, error)
  end subroutine
#endif

  subroutine describe_work(extra, status, code)
    integer(MPI_ADDRESS_KIND) :: extra
    STATUS(status)
    integer :: code

    FIELD(status, MPI_SOURCE) = 2
    FIELD(status, MPI_TAG) = int(extra)
    call MPI_Status_set_cancelled(status, .false., code)
    call MPI_Status_set_elements(status, MPI_INTEGER, 6, code)
  end subroutine

  subroutine release_work(extra, code)
    integer(MPI_ADDRESS_KIND) :: extra
    integer :: code

    extra = extra + 1
    code = MPI_SUCCESS
  end subroutine

  subroutine cancel_work(extra, is_complete, code)
    integer(MPI_ADDRESS_KIND) :: extra
    logical :: is_complete
    integer :: code

    call note("cancelling", [int(extra), truth(is_complete)])
    code = MPI_SUCCESS
  end subroutine

  subroutine generalized_request()
    integer(MPI_ADDRESS_KIND), volatile :: extra
    HANDLE(MPI_Request) :: request
    STATUS(status)
    integer :: count

    extra = 40
    call MPI_Grequest_start(describe_work, release_work, cancel_work, extra, request, error)
    call MPI_Cancel(request, error)
    call MPI_Grequest_complete(request, error)
    call MPI_Wait(request, status, error)
    call MPI_Get_count(status, MPI_INTEGER, count, error)
    call note("work", [FIELD(status, MPI_SOURCE), FIELD(status, MPI_TAG), count, int(extra)])
  end subroutine

  subroutine note_file_error(file, code)
    HANDLE(MPI_File) :: file
    integer :: code, class, ignored

    call MPI_Error_class(code, class, ignored)
    call note("file error", [truth(file == MPI_FILE_NULL), class])
  end subroutine

  subroutine handler_of_files()
    HANDLE(MPI_Errhandler) :: handler, found

    call MPI_File_create_errhandler(note_file_error, handler, error)
    call MPI_File_set_errhandler(MPI_FILE_NULL, handler, error)
    call MPI_File_get_errhandler(MPI_FILE_NULL, found, error)
    call note("handler", [truth(found == handler)])
    call MPI_File_delete("no such file", MPI_INFO_NULL, error)
    call MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_RETURN, error)
    call MPI_Errhandler_free(found, error)
    call MPI_Errhandler_free(handler, error)
    call note("freed", [truth(handler == MPI_ERRHANDLER_NULL)])
  end subroutine

  subroutine call_back_all()
    call attributes_of_datatypes()
    call attributes_of_communicators()
    call attributes_of_windows()
#ifdef BINDING_MPIF_H
    call attributes_of_mpi_1()
#endif
    call generalized_request()
    call handler_of_files()
  end subroutine

end module
