# The cleanup process. It waits for the end of its stdin, kills the programs in the table, and removes the temporary
# folders.
#
# $1 names the way to find processes. $2 is how the path of each temporary folder starts. The table is its stdout, with
# a line for each program: its variable, its limit and, once it has started, its group. No text of a user's is in it.

find_in_proc() {
    patterns=
    for mark in $variables $limits; do patterns="$patterns -e $mark"; done
    for file in $(grep -lsaF $patterns /proc/[0-9]*/environ /proc/[0-9]*/limits); do
        file=${file%/*}
        echo "${file#/proc/}"
    done
}

# The marks go through the pipe. As arguments, they would show in the list.
find_with_ps() {
    { echo "$variables"; echo "$groups"; ps axeww -o pid= -o ppid= -o pgid= -o command=; } | awk '
        NR == 1 { for (i = 1; i <= NF; i++) marks[$i]; next }
        NR == 2 { for (i = 1; i <= NF; i++) groups[$i]; next }
        {
            parent[$1] = $2
            if ($3 in groups) found[$1]
            for (i = 4; i <= NF; i++) if ($i in marks) found[$1]
        }
        END {
            do {
                more = 0
                for (id in parent) if (!(id in found) && (parent[id] in found)) { found[id]; more = 1 }
            } while (more)
            for (id in found) print id
        }'
}

trap '' TERM INT HUP
read -r line

unset variables limits groups
while read -r variable limit group; do
    [ -n "$variable" ] && variables="$variables $variable" && limits="$limits $limit"
    [ -n "$group" ] && groups="$groups $group"
done <&1

# The groups only stand still at first, so that their descendants can be traced to them.
for group in $groups; do kill -s STOP -- "-$group"; done
found=$([ -n "$variables" ] && "$1")
for group in $groups; do kill -s KILL -- "-$group"; done
for round in 1 2 3 4 5 6 7 8 9 10; do
    [ -n "$found" ] || break
    # All stand still first, or a shell could go on to its next command when its child is killed.
    kill -s STOP $found
    kill -s KILL $found
    found=$("$1")
done

rm -rf -- "${2:?}"??????
