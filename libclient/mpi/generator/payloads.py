"""How many bytes a call moves, for the profile: a C expression over payload.h, in which $0 is the
first argument. A pattern matches a name in lower case, without its MPI_ and its large-count _c."""

import re


def in_place(buffer: int, then: str, otherwise: str) -> str:
    return f"${buffer} == MPI_IN_PLACE ? {then} : {otherwise}"


def rooted(root: int, share: str) -> str:
    return f"payload_has_share(${root}) ? ({share}) : 0"


def blocks(count: int, comm: int, audience: str) -> str:
    return f"payload_of_blocks(${count}, ${count + 1}, ${comm}, AUDIENCE_{audience})"


def counts(array: int, datatype: int, comm: int, audience: str) -> str:
    return f"payload_of_counts(COUNTS(${array}), ${datatype}, ${comm}, AUDIENCE_{audience})"


def typed_counts(array: int, audience: str) -> str:
    return f"payload_of_typed_counts(COUNTS(${array}), ${array + 2}, $8, AUDIENCE_{audience})"


FIRST_BUFFER = "payload_of($1, $2)"
PAYLOADS = {
    r"i?[bsr]?send|i?recv": "payload_for_peer($1, $2, $3)",
    r"i?sendrecv": "payload_for_peer($1, $2, $3) + payload_for_peer($6, $7, $8)",
    r"i?sendrecv_replace": "payload_for_peer($1, $2, $3) + payload_for_peer($1, $2, $5)",
    r"i?mrecv|r?(put|get|accumulate|get_accumulate)|i?neighbor_allgatherv?": FIRST_BUFFER,
    r"start": "payload_of_requests(1, $0)",
    r"startall": "payload_of_requests($0, $1)",
    r"i?bcast": "payload_for_peer($1, $2, $3)",
    r"i?reduce": rooted(5, "payload_of($2, $3)"),
    r"i?(allreduce|scan|exscan)": "payload_of($2, $3)",
    r"i?reduce_scatter_block": blocks(2, 5, "OWN_GROUP"),
    r"i?reduce_scatter": counts(2, 3, 5, "OWN_GROUP"),
    r"i?gather": rooted(6, in_place(0, "payload_of($4, $5)", FIRST_BUFFER)),
    r"i?gatherv": rooted(7, in_place(0, "payload_of_own_count(COUNTS($4), $6, $8)", FIRST_BUFFER)),
    r"i?allgather": in_place(0, "payload_of($4, $5)", FIRST_BUFFER),
    r"i?allgatherv": in_place(0, "payload_of_own_count(COUNTS($4), $6, $7)", FIRST_BUFFER),
    r"i?scatter": rooted(6, in_place(3, FIRST_BUFFER, "payload_of($4, $5)")),
    r"i?scatterv": rooted(
        7, in_place(4, "payload_of_own_count(COUNTS($1), $3, $8)", "payload_of($5, $6)")
    ),
    r"i?alltoall": in_place(0, blocks(4, 6, "PEERS"), blocks(1, 6, "PEERS")),
    r"i?alltoallv": in_place(0, counts(5, 7, 8, "PEERS"), counts(1, 3, 8, "PEERS")),
    r"i?alltoallw": in_place(0, typed_counts(5, "PEERS"), typed_counts(1, "PEERS")),
    r"i?neighbor_alltoall": blocks(1, 6, "NEIGHBOURS"),
    r"i?neighbor_alltoallv": counts(1, 3, 8, "NEIGHBOURS"),
    r"i?neighbor_alltoallw": typed_counts(1, "NEIGHBOURS"),
    r"file_i?(read|write)(_all|_shared|_ordered)?(_begin)?": "payload_of($2, $3)",
    r"file_i?(read|write)_at(_all)?(_begin)?": "payload_of($3, $4)",
}


def payload_expression(function: str) -> str:
    name = function.removeprefix("MPI_").removesuffix("_c").lower()
    return next((text for pattern, text in PAYLOADS.items() if re.fullmatch(pattern, name)), "0")
