# SPDX-License-Identifier: BSD-2-Clause
# awk -v folder=FOLDER -v version=VERSION -f man-pages.awk ummunotify.h
#
# Writes a page for each function of the header, as cbindgen lays it out. A page has the function's
# comment, and the structures and constants that its prototype and its comment name.

function escaped(text) {
	gsub(/\\/, "\\e", text)
	gsub(/-/, "\\-", text)
	return text
}

function prose(text) {
	text = escaped(text)
	while (sub(/`/, "\\fB", text))
		sub(/`/, "\\fR", text)
	gsub(/\n\n/, "\n.PP\n", text)
	return text
}

function verbatim(text) {
	gsub(/`/, "", text)
	return ".nf\n" escaped(text) ".fi"
}

function write_page(name,    page, summary, types, constants, family, i, others) {
	page = folder "/" name ".3"
	summary = comments[name]
	gsub(/\n/, " ", summary)
	gsub(/`/, "", summary)
	sub(/[.,] .*/, "", summary)
	print ".TH " toupper(name) " 3 \"\" \"ummunotify " version "\"\n.nh\n.ad l" >page
	print ".SH NAME\n" name " \\- " escaped(tolower(substr(summary, 1, 1)) substr(summary, 2)) >page
	print ".SH SYNOPSIS\n" verbatim("#include <ummunotify.h>\n\n" prototypes[name]) >page
	print ".PP\nLink with \\fB\\-lummunotify\\fR." >page
	printf ".SH DESCRIPTION\n%s", prose(comments[name]) >page

	for (i = 1; i <= structure_count; i++)
		if (index(prototypes[name], "struct " structure_names[i] " *"))
			types = types (types ? "\n" : "") structures[i]
	if (types)
		print ".SH STRUCTURES\n" verbatim(types) >page
	for (family in families)
		if (index(comments[name] types, family) ||
		    (family == "UMMUNOTIFY_ACCESS_" && prototypes[name] types ~ /uint32_t access/))
			constants = constants families[family]
	if (constants)
		print ".SH CONSTANTS\n" verbatim(constants) >page
	if (prototypes[name] ~ /^int / && comments[name] !~ /-1/)
		printf ".SH RETURN VALUE\n%s", prose(conventions) >page

	split(name, words, "_")
	for (i = 1; i <= function_count; i++)
		if (functions[i] != name && index(functions[i], "_" words[2] "_"))
			others = others "\n.BR " functions[i] " (3),"
	print ".SH SEE ALSO" others "\n.BR ummunotify (1)" >page
	close(page)
}

# A comment, both as it stands and as text.
/^\/\*$/ { in_comment = 1; source = comment = "" }
in_comment {
	source = source $0 "\n"
	if ($0 ~ /^ \*\/$/)
		in_comment = 0
	else if ($0 !~ /^\/\*$/) {
		sub(/^ (\* ?)?/, "")
		comment = comment $0 "\n"
	}
	if (!in_comment && !conventions) {
		conventions = substr(comment, index(comment, "\n\n") + 2)
		source = ""
	}
	next
}

/^#define UMMUNOTIFY_[A-Z]+_/ {
	match($2, /^UMMUNOTIFY_[A-Z]+_/)
	families[substr($2, 1, RLENGTH)] = families[substr($2, 1, RLENGTH)] source $0 "\n"
}

/^struct [a-z_]+ [{]$/ {
	structure_names[++structure_count] = $2
	for (body = source $0 "\n"; $0 != "};" && (getline) > 0;)
		body = body $0 "\n"
	structures[structure_count] = body
}

/^[a-z].*ummunotify_[a-z_]+\(/ {
	match($0, /ummunotify_[a-z_]+\(/)
	functions[++function_count] = name = substr($0, RSTART, RLENGTH - 1)
	for (body = $0 "\n"; $0 !~ /;$/ && (getline) > 0;)
		body = body $0 "\n"
	prototypes[name] = body
	comments[name] = comment
}

{ source = comment = "" }

END {
	for (number = 1; number <= function_count; number++)
		write_page(functions[number])
}
