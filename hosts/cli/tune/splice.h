/* The edits that put tuned rules into a config, ahead of each op's own, in whatever style it has. */
#ifndef KD_CLI_SPLICE_H
#define KD_CLI_SPLICE_H

#include "tune/edits.h"
#include "tune/rules.h"
#include "tune/yaml_tree.h"

/* An op that `config` does not name also gets its rules from `shipped`, which
 * it would no longer inherit. A rule of an earlier tuning with the very tests of a new one becomes a comment.
 */
void splice_rules(yaml_tree *config, const yaml_tree *shipped, const rule_list *rules,
                  const char *device_name, edit_list *edits);

#endif
