# Sourced by scripts that use Debian packages without installing them.
# It sets $cache to the folder of unpacked packages, and $work to a folder that is removed at exit.

die() {
	echo "${0##*/}: $*" >&2
	exit 1
}

cache=${HOSTD_CACHE:-$HOME/.cache/hostd}/debs
mkdir -p "$cache"
cache=$(cd "$cache" && pwd)
work=$(mktemp -d "$cache/.work-XXXXXX")
trap 'rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM

# This file is read after the machine's settings, and so overrides them.
: >"$work/apt.conf"
apt_get() { apt-get -c "$work/apt.conf" "$@"; }
apt_cache() { apt-cache -c "$work/apt.conf" "$@"; }

# mirror prints where this machine's apt gets the archive with the label $1.
mirror() {
	# shellcheck disable=SC2016 # apt expands the field.
	apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' "Label: $1" | head -n 1
}

# use_debian ARCH SUITE... gives apt package lists of its own, for those suites on this
# machine's mirror. The machine's sources, lists and architectures stay as they are.
use_debian() {
	main=$(mirror Debian) security=$(mirror Debian-Security) state=$cache/apt-$1
	[ -n "$main" ] || die "apt knows no Debian mirror; it needs Debian's sources and \`apt-get update\`"
	mkdir -p "$state/lists/partial" "$state/cache/archives/partial" "$work/empty"
	cat >"$work/apt.conf" <<-EOF
		APT::Architecture "$1";
		#clear APT::Architectures;
		APT::Architectures { "$1"; };
		Dir::State "$state";
		Dir::State::status "/dev/null";
		Dir::Cache "$state/cache";
		Dir::Cache::pkgcache "pkgcache.bin";
		Dir::Etc::sourcelist "$state/sources.list";
		Dir::Etc::sourceparts "$work/empty";
		Dir::Etc::preferences "/dev/null";
		Dir::Etc::preferencesparts "$work/empty";
		APT::Get::List-Cleanup "false";
		#clear Acquire::IndexTargets::deb::DEP-11;
		#clear APT::Default-Release;
		#clear APT::Update::Pre-Invoke;
		#clear APT::Update::Post-Invoke;
		#clear APT::Update::Post-Invoke-Success;
	EOF
	shift
	# The lock lasts until the script ends, since another run may want other suites.
	exec 9>"$state/lock-sources"
	flock -w 1800 9 || die "another run has held $state for 30 minutes"
	for name; do
		echo "$main $name"
		case $name in
		*-* | sid | unstable | experimental) ;; # these have no security archive
		*) [ -z "$security" ] || echo "$security $name-security" ;;
		esac
	done | sort -u | sed 's|.*|deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] & main non-free-firmware|' >"$state/sources.list"
	apt_get -qq update >&2 || die "cannot fetch the package lists of Debian's $*; if a key is missing, upgrade debian-archive-keyring"
}

# prefer makes apt take packages from one of use_debian's suites, with its security updates.
prefer() {
	echo "APT::Default-Release \"/^$1(-security)?\$/\";" >>"$work/apt.conf"
}

# first prints the first of its paths that exists.
first() {
	for path; do
		[ ! -e "$path" ] || { echo "$path" && return; }
	done
	die "the package has none of $*"
}

# unpack prints the folder that holds the current version of a package.
unpack() {
	file=$(cd "$work" && apt_get download --print-uris "$1" | cut -d' ' -f2)
	[ -n "$file" ] || die "apt has no package $1; check its sources and run \`apt-get update\`"
	tree=$cache/${file%.deb}
	if [ ! -d "$tree" ]; then
		(cd "$work" && apt_get -qq download "$1" >&2) || die "cannot download $1; run \`apt-get update\`"
		dpkg-deb -x "$work/$file" "$work/tree" || die "cannot unpack $file"
		# Another run may have got there first.
		mv -T "$work/tree" "$tree" 2>/dev/null || [ -d "$tree" ] || die "cannot write $tree"
		rm -rf "$work/tree" "${work:?}/$file"
	fi
	echo "$tree"
}
