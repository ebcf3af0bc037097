#include "bench/table.h"

void print_table_heading(const table *to) {
    if (!to->json)
        printf("%-*s  %-30s %10s %8s %8s  %s\n", to->problem_width, "problem", "kernel", "us", "GB/s", "TOPS",
               "result");
}

json_t *json_of_trial(const comparison *compared, const trial *entry, bool was_checked) {
    json_t *line =
        json_pack("{ss ss ss so}", "device", compared->on->device.id, "problem", compared->task->full,
                  "kernel", entry->who.kernel, "params", json_of_params(entry->who.params));
    json_object_set_new(line, "selected",
                        json_boolean(entry == compared->trials && !compared->task->forced.kernel[0]));
    json_object_set_new(line, "bytes", json_integer((json_int_t)compared->info.bytes));
    json_object_set_new(line, "operations", json_integer((json_int_t)compared->info.operations));
    json_object_set_new(line, "correct", was_checked ? json_boolean(!entry->wrong) : json_null());
    return line;
}

int print_timed_trial(const table *to, const comparison *compared, const trial *entry, bool chosen) {
    double microseconds = entry->seconds * 1e6;
    double gigabytes = entry->wrong ? 0 : (double)compared->info.bytes / entry->seconds * 1e-9;
    double teraops = entry->wrong ? 0 : (double)compared->info.operations / entry->seconds * 1e-12;
    if (to->json) {
        json_t *line = json_of_trial(compared, entry, true);
        if (!entry->wrong)
            json_object_update_new(line, json_pack("{sf sf sf sf}", "us", microseconds, "spread",
                                                   entry->spread, "gb_per_s", gigabytes, "tops", teraops));
        return print_json_line(line);
    }
    printf("%-*s  %-30s ", to->problem_width, compared->task->brief, name_of(&entry->who).text);
    if (entry->wrong)
        printf("%10s %8s %8s  WRONG", "-", "-", "-");
    else if (compared->info.operations)
        printf("%10.2f %8.1f %8.3f  ok", microseconds, gigabytes, teraops);
    else
        printf("%10.2f %8.1f %8s  ok", microseconds, gigabytes, "-");
    printf("%s\n", chosen ? ", selected" : "");
    return flush_output();
}
