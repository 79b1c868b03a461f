/*
 * The gate's handshake, on a processor that may reorder whatever nothing holds in place.
 *
 * On Armv8 a store reaches all other processors at once, so it is enough to let each access of the
 * program's thread take effect at any time after those that it must follow. The agent's accesses
 * are all sequentially consistent. `state` stands for all that the layer and the MPI hold.
 *
 * ENTRY_ACQUIRES, LEAVE_RELEASES, SLOW_PATH_FENCES and HAS_MEMBARRIER say what the code does.
 * WITHOUT_MEMBARRIER is a kernel that lacks the call, where every entry takes the slow path.
 */
bool attention = WITHOUT_MEMBARRIER;
bool shut;
bool inside;
bool parked;
byte state;
byte changes; /* that have been made to the state, of which none may be lost */
bool agent_has_state;

/* Which of one call's accesses have taken effect, in the program's order. */
bool marked, looked, admitted, has_read, has_written, left;

#define IS_IN_ORDER                                                                   \
    ((marked || !looked) && (looked || !admitted) && (admitted || !has_read) &&       \
     (has_read || !has_written) && (has_written || !left) && (marked || !has_read))

active proctype thread()
{
    bool saw_attention;
    byte value;
    byte calls = 2;
    do
    :: atomic { calls > 0 && !marked -> inside = true; marked = true }
    :: atomic { calls > 0 && !looked -> saw_attention = attention; looked = true }
    :: atomic { looked && !admitted && !saw_attention -> admitted = true }
    :: atomic { looked && !admitted && saw_attention && (marked || !SLOW_PATH_FENCES) ->
            has_read = false; /* the slow path's own load acquires */
            if
            :: shut && marked -> parked = true; !shut; parked = false; admitted = true
            :: shut && !marked -> skip /* the mutex waits for the mark */
            :: !shut -> admitted = true
            fi }
    /* A branch holds back a store, and not a load. */
    :: atomic { calls > 0 && !has_read && (admitted || (!ENTRY_ACQUIRES && !looked)) ->
            value = state; has_read = true }
    :: atomic { admitted && has_read && !has_written ->
            assert(!agent_has_state && value == changes);
            state = value + 1; changes++; has_written = true }
    :: atomic { marked && admitted && !left && (has_written || !LEAVE_RELEASES) ->
            inside = false; left = true }
    :: atomic { left && has_written -> calls--;
            marked = false; looked = false; admitted = false;
            has_read = false; has_written = false; left = false }
    :: calls == 0 -> break
    od
}

active proctype agent()
{
    byte rounds = 2;
    do
    :: rounds > 0 ->
        attention = true;
        shut = true;
        /* It interrupts the thread, at a point where all before is done and nothing after. */
        IS_IN_ORDER || !HAS_MEMBARRIER || WITHOUT_MEMBARRIER;
        atomic { !inside || parked -> agent_has_state = true }
        atomic { state++; changes++ }
        agent_has_state = false;
        shut = false;
        attention = WITHOUT_MEMBARRIER;
        rounds--
    :: else -> break
    od
}
