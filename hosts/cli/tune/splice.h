/* Inserts tuned rules into a config, ahead of each op's own, and leaves its other bytes as they are. */
#ifndef KD_CLI_SPLICE_H
#define KD_CLI_SPLICE_H

#include "tune/rules.h"
#include "tune/yaml_tree.h"

/* Writes the new config to `to`. An op that `config` does not name also gets its rules from `shipped`, which
 * it would no longer inherit. A rule of an earlier tuning with the very tests of a new one becomes a comment.
 */
void splice_rules(yaml_tree *config, const yaml_tree *shipped, const rule_list *rules,
                  const char *device_name, FILE *to);

#endif
