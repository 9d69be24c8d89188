# The first program inside the sandbox. It gives the agent's program its folder, its variables and its words.
#
# The agent's variables could make a program load the agent's code, as PATH and LD_PRELOAD do. So they have other names
# until they are inside.

# On Linux the sandbox has a loopback of its own. This makes an allowed port of the machine's appear there.
forward() {
    login=${HTTP_PROXY#*://}
    socat "TCP4-LISTEN:$1,bind=127.0.0.1,fork,reuseaddr,backlog=4096" \
        "PROXY:127.0.0.1:localhost:$1,proxyport=${HTTP_PROXY##*:},proxyauth=${login%@*}" </dev/null >/dev/null 2>&1 &
    listening=$(printf ':%04X 00000000:0000 0A' "$1")
    tries=0
    until grep -q "$listening" /proc/net/tcp; do
        tries=$((tries + 1))
        if [ $tries -gt 1000 ]; then
            echo "the sandbox cannot start: the port $1 cannot be opened inside it" >&2
            exit 1
        fi
        sleep 0.005
    done
}

# A subshell keeps these variables and processes from the agent's program. All later variables have our prefix.
if [ -e /proc/net/tcp ]; then
    (for port in $SUBAGENTS_SANDBOX_PORTS; do forward "$port"; done) || exit 125
fi
cd "$SUBAGENTS_SANDBOX_FOLDER" || exit 125

export GIT_CONFIG_PARAMETERS="${GIT_CONFIG_PARAMETERS:+$GIT_CONFIG_PARAMETERS }$SUBAGENTS_SANDBOX_GIT"
if [ -n "$SUBAGENTS_SANDBOX_OBJECTS" ]; then export GIT_ALTERNATE_OBJECT_DIRECTORIES="$SUBAGENTS_SANDBOX_OBJECTS"; fi

set --
while eval "[ -n \"\${SUBAGENTS_SANDBOX_WORD_$#+set}\" ]"; do
    eval "set -- \"\$@\" \"\$SUBAGENTS_SANDBOX_WORD_$#\"; unset SUBAGENTS_SANDBOX_WORD_$#"
done

SUBAGENTS_SANDBOX_PLACE=0
while eval "SUBAGENTS_SANDBOX_ONE=\${SUBAGENTS_SANDBOX_SET_$SUBAGENTS_SANDBOX_PLACE}"; [ -n "$SUBAGENTS_SANDBOX_ONE" ]; do
    case ${SUBAGENTS_SANDBOX_ONE%%=*} in
        # No shell can export such a name. The others are not given to `env`, whose words anybody can see.
        [0-9]* | *[!A-Za-z0-9_]*) set -- /usr/bin/env "$SUBAGENTS_SANDBOX_ONE" "$@" ;;
        *) export "$SUBAGENTS_SANDBOX_ONE" ;;
    esac
    unset "SUBAGENTS_SANDBOX_SET_$SUBAGENTS_SANDBOX_PLACE"
    SUBAGENTS_SANDBOX_PLACE=$((SUBAGENTS_SANDBOX_PLACE + 1))
done

unset OLDPWD SUBAGENTS_SANDBOX_GIT SUBAGENTS_SANDBOX_OBJECTS
unset SUBAGENTS_SANDBOX_PLAN SUBAGENTS_SANDBOX_PORTS SUBAGENTS_SANDBOX_FOLDER SUBAGENTS_SANDBOX_ENTER
exec "$@"
