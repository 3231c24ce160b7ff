# What .ci/run and .ci/full share: steps that are timed and summed up, and throw-away database servers.
# shellcheck shell=bash
set -uo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
export CI=true NO_COLOR=1
unset QUEUETY_DATABASE_URL "${!QUEUETY_TEST_@}"

scratch=$(mktemp -d)
# The tests commit many thousands of times, so their databases are kept in memory. The fault runs use the disk.
memory=$(mktemp -d -p "${QUEUETY_CI_TMPFS:-/dev/shm}") || exit
# PostgreSQL runs as a user of its own, who must get in.
chmod 755 "$memory"
touch "$scratch/summary"
background=()

# step NAME COMMAND... runs the command and notes its outcome and time. A failure does not stop the later steps.
step() {
  local name=$1 began=$SECONDS outcome=ok
  shift
  printf '\n=== %s\n' "$name"
  "$@" || outcome=FAILED
  printf '%-7s %5d s  %s\n' "$outcome" $((SECONDS - began)) "$name" | tee -a "$scratch/summary"
  [ "$outcome" = ok ]
}

# step_in_background NAME COMMAND... starts a step that mostly waits. await_background prints its output.
step_in_background() {
  # Job control gives the step a process group, so that an interrupted run can end all of its processes.
  set -m
  step "$@" </dev/null >"$scratch/${#background[@]}.log" 2>&1 &
  set +m
  background+=($!)
}

await_background() {
  local at status=0
  for at in "${!background[@]}"; do
    wait "${background[at]}" || status=1
    cat "$scratch/$at.log"
  done
  background=()
  return "$status"
}

finish() {
  local status=$? pid
  for pid in "${background[@]}"; do kill -- "-$pid" 2>/dev/null; done
  wait
  stop_servers
  printf '\n=== Summary, after %d s\n' "$SECONDS"
  cat "$scratch/summary"
  ! grep -q ^FAILED "$scratch/summary" || status=1
  rm -rf "$scratch" "$memory"
  exit "$status"
}
trap finish EXIT
trap 'exit 130' INT TERM

install_debian_packages() {
  local packages=(mariadb-server mariadb-client postgresql redis-server openssl procps "$@")
  [ "$(dpkg-query -W -f '${db:Status-Status}\n' "${packages[@]}" 2>&1 | sort -u)" != installed ] || return 0
  apt-get update -qq &&
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}" >/dev/null
}

# This also builds the package. Later steps find that build up to date.
install_npm_packages() {
  npm ci --no-audit --no-fund
}

free_port() {
  node -e "const s = net.createServer().listen(0, '127.0.0.1', () => { console.log(s.address().port); s.close(); })"
}

# start_server VARIABLE KIND [SERVER_FLAG...] exports the server's URL as VARIABLE.
start_server() {
  local variable=$1 kind=$2 url
  shift 2
  case $kind in
    mariadb) set -- --max-connections=1000 "$@" ;;
    mysql) set -- --max-connections=1000 --skip-log-bin "$@" ;;
    postgres) set -- -c max_connections=500 -c fsync=off "$@" ;;
  esac
  url=$(scripts/db-server start "$kind" "$(mktemp -d "$memory/server-XXXXXX")" "$(free_port)" "$@") &&
    export "$variable=$url"
}

stop_servers() {
  local pid_file
  for pid_file in "$memory"/server-*/pid; do
    [ ! -e "$pid_file" ] || scripts/db-server stop "$(dirname "$pid_file")"
  done
  rm -rf "$memory"/server-*
  unset QUEUETY_TEST_MARIADB_URL QUEUETY_TEST_MYSQL_URL QUEUETY_TEST_POSTGRES_URL
}

# run_tests [VITEST_ARGUMENT...] is the README's test command, with SQLite's files in memory.
run_tests() {
  TMPDIR=$memory npm test -- "$@"
}

run_faults() {
  npm run chaos -- --short --engine "$@"
}
