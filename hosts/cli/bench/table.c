#include "bench/table.h"

#include <inttypes.h>

void print_table_heading(const table *to) {
    if (!to->json)
        printf("%-*s  %-30s %10s %8s %8s  %s\n", to->problem_width, "problem", "kernel", "us", "GB/s", "TOPS",
               "result");
}

void print_json_trial(const contest *match, const trial *entry, bool was_checked) {
    printf("{\"device\": \"%s\", \"problem\": \"%s\", \"kernel\": \"%s\", \"params\": ", match->on->device.id,
           match->task->full, entry->who.kernel);
    print_json_pairs(entry->who.params);
    const char *correct = entry->wrong ? "false" : "true";
    printf(", \"selected\": %s, \"bytes\": %" PRIu64 ", \"operations\": %" PRIu64 ", \"correct\": %s",
           entry == match->trials && !match->task->forced.kernel[0] ? "true" : "false", match->info.bytes,
           match->info.operations, was_checked ? correct : "null");
}

void print_timed_trial(const table *to, const contest *match, const trial *entry, bool chosen) {
    double microseconds = entry->seconds * 1e6;
    double gigabytes = entry->wrong ? 0 : (double)match->info.bytes / entry->seconds * 1e-9;
    double teraops = entry->wrong ? 0 : (double)match->info.operations / entry->seconds * 1e-12;
    if (to->json) {
        print_json_trial(match, entry, true);
        if (!entry->wrong)
            printf(", \"us\": %.6g, \"spread\": %.3g, \"gb_per_s\": %.6g, \"tops\": %.6g", microseconds,
                   entry->spread, gigabytes, teraops);
        printf("}\n");
    } else {
        printf("%-*s  %-30s ", to->problem_width, match->task->brief, name_of(&entry->who).text);
        if (entry->wrong)
            printf("%10s %8s %8s  WRONG", "-", "-", "-");
        else if (match->info.operations)
            printf("%10.2f %8.1f %8.3f  ok", microseconds, gigabytes, teraops);
        else
            printf("%10.2f %8.1f %8s  ok", microseconds, gigabytes, "-");
        printf("%s\n", chosen ? ", selected" : "");
    }
    fflush(stdout);
}
