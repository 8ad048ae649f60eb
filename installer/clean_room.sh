#!/usr/bin/env bash
# Try the Debian package on a bare Debian: as an ordinary user, with no Python and no network.
#     sudo env PYTHON=build/plain/environment/bin/python installer/clean_room.sh dist/octdr_*.deb build/room
# It needs debootstrap, iproute2 and xvfb. The second argument is a scratch directory, which keeps the bare system.
set -euo pipefail

if [[ ${1-} != --inside ]]; then
    # Mounts then end with this script, so that deleting the scratch directory cannot reach through them.
    exec unshare --mount "$BASH" "$0" --inside "$(realpath "$1")" "$(realpath -m "$2")"
fi
package=$2 room=$3 root=$3/root home=$3/home
python=$(realpath --no-symlinks "$(command -v "${PYTHON:-python3}")")
name=$(dpkg-deb --field "$package" Package)
export DEBIAN_FRONTEND=noninteractive LC_ALL=C.UTF-8
cd "$(dirname "$0")/.."

if [[ ! -d $room/bare ]]; then
    mkdir -p "$room"
    debootstrap --variant=minbase bookworm "$room/unfinished" >/dev/null
    mv "$room/unfinished" "$room/bare"
fi
rm -rf "$root" "$home"
cp -a "$room/bare" "$root"
mount -t tmpfs tmpfs "$root/dev/shm" # First, or it would hide a $home that is under /dev/shm.
mkdir -p "$home" "$root$home"
mount --bind "$home" "$root$home"
mount -t proc proc "$root/proc"
mount -t sysfs -o ro sysfs "$root/sys"
chroot "$root" useradd --uid 4321 --home-dir "$home" clinic

cp "$package" "$root/octdr.deb"
chroot "$root" apt-get install --quiet=2 --yes --no-install-recommends /octdr.deb >"$room/install.log" 2>&1
if compgen -G "$root/usr/bin/python*"; then echo "FAILED: the package brought Python in" && exit 1; fi

cat >"$room/as-user" <<EOF
#!/bin/sh
/usr/bin/chown -R 4321:4321 "$home"
exec $(command -v chroot) --userspec=4321:4321 "$root" /usr/bin/env --chdir="$home" HOME="$home" "\$@"
EOF
chmod +x "$room/as-user"
octdr() { unshare --net "$room/as-user" /usr/bin/octdr "$@"; }
checksums() { find "$home/.local/share/octdr" -type f -exec sha256sum {} + | sort; }

unshare --net sh -c 'ip link set lo up && exec "$@"' - \
    xvfb-run --auto-servernum --auth-file "$home/.Xauthority" --server-args="-screen 0 1600x1000x24" \
    "$python" -m installer.smoke_test /opt/octdr/octdr --home "$home" --through "$room/as-user" \
    --screenshot "$room/window.png"

# The same files under a later version number make dpkg go through a true upgrade.
rm -rf "$room/later"
dpkg-deb --raw-extract "$package" "$room/later"
sed -i 's/^Version: .*/&+later/' "$room/later/DEBIAN/control"
dpkg-deb -Znone --build "$room/later" "$root/later.deb" >/dev/null
rm -rf "$room/later"

scans=$(octdr list) before=$(checksums)
chroot "$root" dpkg --install /later.deb >>"$room/install.log"
test "$(checksums)" = "$before"
test "$(octdr list)" = "$scans"
echo "ok     an upgrade keeps the library"

before=$(checksums)
chroot "$root" dpkg --purge "$name" >>"$room/install.log"
test "$(checksums)" = "$before"
test ! -e "$root/opt/octdr"
test ! -L "$root/usr/bin/octdr"
echo "ok     purging removes the program and keeps the library"

chroot "$root" dpkg --install /octdr.deb >>"$room/install.log"
test "$(octdr list)" = "$scans"
octdr check
echo "ok     a new installation finds the library"
