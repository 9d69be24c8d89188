# Runs a command under a heading that says how long the script has run.
step() {
    printf '\n[%4d s] %s\n' "$SECONDS" "$*"
    "$@"
}
