/* What the drivers read from /proc, /sys and /dev, on made-up machines. */
#include "drivers/cgroup.h"
#include "drivers/gpu_machine.h"
#include "error.h"
#include "visit.h"

#include <sys/stat.h>
#include <unistd.h>

static void put(const char *path, const char *text) {
    make_parents(path);
    write_text(path, "%s\n", text);
}

#define V1(top, mount, options) "37 36 0:33 " top " /" mount " rw shared:9 - cgroup cgroup rw," options
#define V2(top, mount) "46 36 0:42 " top " /" mount " rw - cgroup2 cgroup2 rw,nsdelegate"

static const struct {
    const char *groups, *mounts, *limited;
    int64_t cores;
} machines[] = {
    {"1:cpu:/x", V1("/", "sys/fs/cgroup/cpu", "cpu"), "sys/fs/cgroup/cpu/x", 2},
    {"4:cpuacct,cpu:/x", V1("/", "c/cpuacct,cpu", "cpuacct,cpu"), "c/cpuacct,cpu/x", 2},
    {"4:cpu,cpuacct:/x/y", V1("/", "c", "cpu,cpuacct"), "c/x", 2},
    {"3:cpuset:/z\n2:cpuacct:/z\n1:cpu:/x:1", V1("/", "c", "cpu") "\n" V1("/", "d", "cpuset"), "c/x:1", 2},
    {"3:cpuset:/z\n2:cpuacct:/z\n1:cpu:/x", V1("/", "c", "cpu"), "c/z", INT64_MAX},
    {"1:cpu:/docker/a", V1("/docker/a", "c", "cpu"), "c", 2},
    {"1:cpu:/docker/a/x", V1("/docker/a", "c", "cpu"), "c/x", 2},
    {"0::/x/y", V2("/", "sys/fs/cgroup"), "sys/fs/cgroup/x", 2},
    {"0::/", V2("/", "sys/fs/cgroup"), "sys/fs/cgroup", 2},
    {"10:pids:/\n0::/x", V2("/", "sys/fs/cgroup/unified"), "sys/fs/cgroup/unified/x", 2},
};

START_TEST(a_quota_of_one_and_a_half_cores_is_found) {
    put("proc/self/cgroup", machines[_i].groups);
    put("proc/self/mountinfo", machines[_i].mounts);
    ck_assert_int_eq(kd_cgroup_cores("."), INT64_MAX);
    if (strstr(machines[_i].mounts, "cgroup2")) {
        put(formatted("%s/cpu.max", machines[_i].limited), "150000 100000");
    } else {
        put(formatted("%s/cpu.cfs_quota_us", machines[_i].limited), "150000");
        put(formatted("%s/cpu.cfs_period_us", machines[_i].limited), "100000");
    }
    ck_assert_int_eq(kd_cgroup_cores("."), machines[_i].cores);
}
END_TEST

START_TEST(the_least_limit_on_the_way_up_counts) {
    put("proc/self/cgroup", "0::/x/y/z");
    put("proc/self/mountinfo", V2("/", "c"));
    put("c/x/y/z/cpu.max", "max 100000");
    put("c/x/y/cpu.max", "800000 100000");
    put("c/x/cpu.max", "300000 100000");
    ck_assert_int_eq(kd_cgroup_cores("."), 3);
}
END_TEST

START_TEST(memory_is_limited_and_the_page_cache_counts_as_free) {
    put("proc/self/cgroup", _i ? "0::/x/y" : "4:memory:/x/y");
    put("proc/self/mountinfo", _i ? V2("/", "c") : V1("/", "c", "memory"));
    put(_i ? "c/x/y/memory.max" : "c/x/y/memory.limit_in_bytes", _i ? "max" : "9223372036854771712");
    put(_i ? "c/x/memory.max" : "c/x/memory.limit_in_bytes", "1000");
    put("c/x/memory.stat", _i ? "file 600\nanon_thp 7\nanon 300" : "rss 9\ntotal_cache 600\ntotal_rss 300");
    ck_assert_int_eq(kd_cgroup_memory_bytes("."), 1000);
    ck_assert_int_eq(kd_cgroup_free_bytes("."), 700);
}
END_TEST

START_TEST(a_card_is_told_from_its_vendors_other_devices) {
    put("sys/bus/pci/devices/0000:03:00.1/vendor", "0x1002");
    put("sys/bus/pci/devices/0000:03:00.1/class", "0x040300"); /* audio */
    ck_assert(!kd_machine_has_card(".", KD_DEVICE_HIP));
    put("sys/bus/pci/devices/0000:04:00.0/vendor", "0x1002");
    put("sys/bus/pci/devices/0000:04:00.0/class", _i ? "0x120000" : "0x038000");
    ck_assert(kd_machine_has_card(".", KD_DEVICE_HIP));
    ck_assert(!kd_machine_has_card(".", KD_DEVICE_CUDA));
}
END_TEST

static const char *explanation(void) {
    kd_set_error("no device");
    kd_machine_explain_no_card(".", KD_DEVICE_HIP);
    return kd_last_error();
}

START_TEST(what_hides_a_card_is_named) {
    clearenv();
    ck_assert_has(explanation(), "/dev/kfd is missing");
    put("dev/kfd", "");
    ck_assert_has(explanation(), "/dev/dri/renderD* is missing");
    put("dev/dri/renderD129", "");
    ck_assert_str_eq(explanation(), "no device");
    setenv("ROCR_VISIBLE_DEVICES", "", 1);
    ck_assert_str_eq(explanation(), "ROCR_VISIBLE_DEVICES is ''; no device");

    ck_assert(!chmod(".", 0755) && !chmod("dev", 0755) && !chmod("dev/kfd", 0));
    ck_assert(geteuid() != 0 || !seteuid(65534)); /* root may open anything */
    const char *said = explanation();
    ck_assert(!seteuid(getuid()));
    ck_assert_has(said, "may not open /dev/kfd (join its group, usually render");
}
END_TEST

Suite *kd_suite(void) {
    Suite *suite;
    TCase *tests = new_suite("guest-machine", &suite);
    tcase_add_loop_test(tests, a_quota_of_one_and_a_half_cores_is_found, 0, COUNT(machines));
    tcase_add_test(tests, the_least_limit_on_the_way_up_counts);
    tcase_add_loop_test(tests, memory_is_limited_and_the_page_cache_counts_as_free, 0, 2);
    tcase_add_loop_test(tests, a_card_is_told_from_its_vendors_other_devices, 0, 2);
    tcase_add_test(tests, what_hides_a_card_is_named);
    return suite;
}
