# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Unpacks Debian's packages into the current folder without installing them, inside the lab's root.

# open_archive SUITE ARCHITECTURE: sets apt to the options that select that archive.
open_archive() {
	mkdir -p apt/lists/partial apt/debs
	awk -v suite="$1" '$1 == "deb" { print "deb", $(NF - 2), suite, "main"; exit }' \
		/etc/apt/sources.list >apt/sources.list
	apt=(-o "Dir::Etc::SourceList=$PWD/apt/sources.list" -o "Dir::State::Lists=$PWD/apt/lists"
		-o "Dir::Cache=$PWD/apt" -o Dir::State::Status=/dev/null -o APT::Sandbox::User=root
		-o "APT::Architecture=$2" -o "APT::Architectures=$2")
	apt-get "${apt[@]}" --error-on=any update
}

# unpack PACKAGE...
unpack() {
	local package
	(cd apt/debs && apt-get "${apt[@]}" download "$@")
	for package in apt/debs/*.deb; do
		dpkg-deb -x "$package" .
		rm "$package"
	done
}

close_archive() {
	rm -r apt
}
