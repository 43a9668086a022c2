#!/usr/bin/env bash
# Gets the named programs if this machine lacks them.
#
#   scripts/install.sh test           everything that the tests start
#   scripts/install.sh postgres nats  only these
#   scripts/install.sh newest         the servers of `make test-newest`; prints their folder
#
# Debian's packages are used when run as root with apt, conda-forge when
# micromamba is there; otherwise it says what to install. All but Debian's
# packages go to a cache that every clone shares, where test/servers looks.
set -euo pipefail

nats_version=2.15.3
stan_version=0.25.6
kafka_version=4.4.0
debezium_version=3.3.1.Final
oidc_provider_version=9.16.1
lint_version=2.12.2
rabbitmq4_version=4.2.5
kubernetes_version=1.34.3
etcd_version=3.4.16
newest_servers='postgresql=18.6 redis-server=8.8.0 valkey-server=9.1.0'

root=$(cd "$(dirname "$0")/.." && pwd)
cache=${SUBFLEET_CACHE:-$HOME/.cache/subfleet}
mkdir -p "$cache/bin"
PATH=$cache/bin:$PATH:/usr/sbin:/usr/local/sbin
for dir in /usr/lib/postgresql/*/bin /usr/pgsql-*/bin /opt/homebrew/opt/postgresql*/bin /usr/local/opt/postgresql*/bin "$cache"/conda/*/bin; do
	PATH=$PATH:$dir
done

# name        program          Debian           conda-forge      Homebrew
packages='
postgres      initdb           postgresql       postgresql       postgresql
rabbitmq      rabbitmq-server  rabbitmq-server  rabbitmq-server  rabbitmq
mosquitto     mosquitto        mosquitto        mosquitto        mosquitto
mosquitto_pub mosquitto_pub    mosquitto-clients mosquitto       mosquitto
redis         redis-server     redis-server     redis-server     redis
redis-cli     redis-cli        redis-tools      redis-server     redis
pgbouncer     pgbouncer        pgbouncer        pgbouncer        pgbouncer
haproxy       haproxy          haproxy          haproxy          haproxy
nginx         nginx            nginx-light      nginx            nginx
kcat          kcat             kcat             -                kcat
amqp-publish  amqp-publish     amqp-tools       -                rabbitmq-c
chromium      chromium         chromium         -                chromium
javac         javac            default-jdk-headless openjdk      openjdk
java          java             default-jre-headless openjdk      openjdk
maven         mvn              maven            maven            maven
python        python3          python3          python           python
node          node             nodejs           nodejs           node
npm           npm              npm              nodejs           node
systemd       systemd-analyze  systemd          -                -
'

say() { echo "install: $*" >&2; }
have() { command -v "$1" >/dev/null; }

# quietly shows a command's output only if it fails.
quietly() {
	"$@" >"$cache/install.log" 2>&1 || { tail -n 30 "$cache/install.log" >&2; return 1; }
}

from_apt() {
	say "getting $* with apt"
	# Debian starts a server as it installs it, unless this file objects.
	local policy=/usr/sbin/policy-rc.d
	if [ ! -e $policy ]; then
		printf '#!/bin/sh\nexit 101\n' >$policy
		chmod +x $policy
		trap 'rm -f /usr/sbin/policy-rc.d' EXIT
	fi
	export DEBIAN_FRONTEND=noninteractive
	quietly apt-get update
	quietly apt-get -o DPkg::Lock::Timeout=300 install -y --no-install-recommends "$@"
	if have systemctl; then
		for package in "$@"; do systemctl disable "${package%-light}" >/dev/null 2>&1 || true; done
	fi
}

from_conda() {
	have micromamba && [ "$1" != - ] || return 1
	say "getting $1 from conda-forge"
	local prefix=$cache/conda/${1%%=*}
	quietly micromamba create -y -p "$prefix" --override-channels -c conda-forge "$1" || return 1
	PATH=$PATH:$prefix/bin
}

from_packages() {
	local name program debian conda brew apt=() brews=()
	while read -r name program debian conda brew; do
		if [[ -z $name || " $* " != *" $name "* ]] || have "$program"; then continue; fi
		if [ "$(id -u)" != 0 ] || ! have apt-get; then
			from_conda "$conda" </dev/null && continue
		fi
		apt+=("$debian") brews+=("$brew")
	done <<<"$packages"
	[ ${#apt[@]} -gt 0 ] || return 0
	if [ "$(id -u)" = 0 ] && have apt-get; then
		from_apt "${apt[@]}"
		return
	fi
	say "some programs are missing. Install them, then run this again:"
	echo "  Debian, Ubuntu:  sudo apt-get install ${apt[*]}" >&2
	echo "  macOS:           brew install ${brews[*]}" >&2
	exit 1
}

# current tells whether the cache holds this version of a program; record notes that it does.
current() { [ -e "$cache/bin/$1" ] && [ "$(cat "$cache/$1.version" 2>/dev/null)" = "$2" ]; }
record() { echo "$2" >"$cache/$1.version"; }

# from_go PROGRAM VERSION PACKAGE prefers conda-forge's build, which saves minutes of compiling.
from_go() {
	current "$1" "$2" && return
	if from_conda "$1=$2" 2>/dev/null; then
		ln -sf "$cache/conda/$1/bin/$1" "$cache/bin/$1"
	else
		say "building $1 $2"
		rm -f "$cache/bin/$1"
		GOBIN=$cache/bin CGO_ENABLED=0 quietly go install "$3@v$2"
	fi
	record "$1" "$2"
}

# get_version PACKAGE=VERSION FOLDER gets a version that Debian lacks, beside Debian's own.
get_version() {
	local prefix=$2/${1%%=*}
	compgen -G "$prefix/conda-meta/${1/=/-}-*.json" >/dev/null && return
	have micromamba || { say "$1 comes from conda-forge: install micromamba, then run this again"; exit 1; }
	say "getting $1 from conda-forge"
	quietly micromamba create -y -p "$prefix" --override-channels -c conda-forge "$1"
}

get_newest() {
	local folder=$cache/newest server
	# Root runs PostgreSQL as another user, who cannot read root's home.
	[ "$(id -u)" != 0 ] || folder=/var/cache/subfleet/newest
	for server in $newest_servers; do get_version "$server" "$folder"; done
	echo "$folder"
}

# get_kubernetes gets an API server that can judge manifests, with its store and its client.
get_kubernetes() {
	local package
	for package in kubernetes-server=$kubernetes_version kubernetes-client=$kubernetes_version etcd=$etcd_version; do
		get_version "$package" "$cache/conda"
	done
	# A kubectl that the machine has may be too old for this server.
	ln -sf "$cache/conda/kubernetes-client/bin/kubectl" "$cache/bin/kubectl"
}

get_sqlc() {
	local version
	version=$(awk '$1 == "github.com/sqlc-dev/sqlc" { print $2 }' "$root/tools/go.mod")
	current sqlc "$version" && return
	say "building sqlc $version"
	CGO_ENABLED=0 quietly go -C "$root/tools" build -o "$cache/bin/sqlc" github.com/sqlc-dev/sqlc/cmd/sqlc
	record sqlc "$version"
}

# from_maven NAME VERSION copies the jars that scripts/NAME.pom.xml lists.
from_maven() {
	[ "$(cat "$cache/$1.version" 2>/dev/null)" = "$2" ] && return
	from_packages maven
	say "getting $1 $2 with Maven"
	rm -rf "${cache:?}/$1"
	quietly mvn -B -f "$root/scripts/$1.pom.xml" "-D$1.version=$2" \
		dependency:copy-dependencies -DincludeScope=runtime -DoutputDirectory="$cache/$1"
	record "$1" "$2"
}

get_oidc_provider() {
	[ "$(cat "$cache/oidc-provider.version" 2>/dev/null)" = $oidc_provider_version ] && return
	from_packages npm
	say "getting oidc-provider $oidc_provider_version with npm"
	mkdir -p "$cache/oidc-provider"
	quietly npm install --prefix "$cache/oidc-provider" --ignore-scripts --no-audit --no-fund "oidc-provider@$oidc_provider_version"
	record oidc-provider $oidc_provider_version
}

# One run at a time. The lock goes with the process, however that ends.
exec 9>"$cache/install.lock"
if have flock; then flock 9; else perl -e 'open(my $lock, ">&=9"); flock($lock, 2) or die $!'; fi

wanted=" $* "
# The tests of the deployment examples run only on Linux.
if [ "$(uname)" = Linux ]; then wanted=${wanted/ test / test systemd kubernetes }; fi
wanted=${wanted/ test / postgres rabbitmq rabbitmq4 mosquitto mosquitto_pub redis redis-cli pgbouncer haproxy nginx kcat amqp-publish chromium python node oidc-provider nats stan kafka javac debezium }
wanted=${wanted/ brokers / rabbitmq rabbitmq4 mosquitto redis nats stan kafka }
wanted=${wanted/ kafka / java kafka }

from_packages "$wanted"
for name in $wanted; do
	case $name in
	nats) from_go nats-server $nats_version github.com/nats-io/nats-server/v2 ;;
	stan) from_go nats-streaming-server $stan_version github.com/nats-io/nats-streaming-server ;;
	golangci-lint) from_go golangci-lint $lint_version github.com/golangci/golangci-lint/v2/cmd/golangci-lint ;;
	sqlc) get_sqlc ;;
	oidc-provider) get_oidc_provider ;;
	kafka) from_maven kafka $kafka_version ;;
	debezium) from_maven debezium $debezium_version ;;
	rabbitmq4) get_version rabbitmq-server=$rabbitmq4_version "$cache/conda" ;;
	kubernetes) get_kubernetes ;;
	newest) get_newest ;;
	*) grep -q "^$name " <<<"$packages" || { say "unknown program $name"; exit 2; } ;;
	esac
done
