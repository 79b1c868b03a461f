/*
 * From release 6 on, Open MPI's mpi_f08 module converts handles in C code of its own, and then
 * reads the structures behind them. The layer's handles have none.
 */
#pragma once

/* Ends the process, with the reason, if the program or one of its libraries calls such a module. */
void f08_check_module(void);
