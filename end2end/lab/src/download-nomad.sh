# usage: download-nomad.sh VERSION ARCH FOLDER
release="https://releases.hashicorp.com/nomad/$1"
archive="nomad_$1_linux_$2.zip"
mkdir -p "$3"
cd "$3"
curl -fsSLO "$release/$archive"
curl -fsSL "$release/nomad_$1_SHA256SUMS" | grep " $archive\$" | sha256sum --check
unzip -q "$archive" nomad
rm "$archive"
