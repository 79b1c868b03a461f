#include "common/memory.h"
#include "daemon/link/addresses.h"
#include "tests/unit/unit.h"

static const struct port_range allowed = {2000, 2010};

static int check(const char *text, uint16_t port)
{
    union address address;
    struct error error;
    return address_for_dialing(text, port, allowed, &address, &error);
}

UNIT_TEST(a_hosts_address_is_taken_in_either_family)
{
    union address address;
    struct error error;
    assert_int_equal(address_for_dialing("192.0.2.7", 2000, allowed, &address, &error), 0);
    assert_int_equal(ntohl(address.v4.sin_addr.s_addr), 0xc0000207);
    assert_int_equal(ntohs(address.v4.sin_port), 2000);
    assert_int_equal(address_for_dialing("2001:db8::1", 2010, allowed, &address, &error), 0);
    assert_int_equal(address.any.sa_family, AF_INET6);
}

UNIT_TEST(a_port_outside_the_range_is_refused)
{
    assert_int_equal(check("192.0.2.7", 1999), -EPERM);
    assert_int_equal(check("192.0.2.7", 2011), -EPERM);
}

UNIT_TEST(what_no_coordinator_announces_is_refused)
{
    const char *texts[] = {
        "",          "node1",           "0.0.0.0", "::",      "169.254.0.1",
        "224.0.0.1", "255.255.255.255", "fe80::1", "ff02::1", "::ffff:192.0.2.7"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        assert_int_equal(check(texts[i], 2000), -EINVAL);
    }
}

UNIT_TEST(an_absent_interface_is_named)
{
    struct rendezvous rendezvous;
    struct error error;
    assert_int_equal(addresses_of_host("absent0", &rendezvous, &error), -EADDRNOTAVAIL);
    assert_contains(error.text, "absent0");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_hosts_address_is_taken_in_either_family),
        cmocka_unit_test(a_port_outside_the_range_is_refused),
        cmocka_unit_test(what_no_coordinator_announces_is_refused),
        cmocka_unit_test(an_absent_interface_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
