/** A file of this size or more is no LFS pointer. */
export const MAX_POINTER_BYTES = 1024;

/** For `sh`. Its arguments are `lfs-clean`, `lfs-smudge`, `clean` or `smudge`, and the file's path. */
export const FILTER_SCRIPT = String.raw`# Stands in for this repository's git filters, whose programs may not be installed here.
set -e
dir=$(git rev-parse --git-common-dir)
mkdir -p "$dir/turnhold"
file=$(mktemp "$dir/turnhold/content.XXXXXX")
trap 'rm -f "$file" "$file.lfs"' EXIT
cat > "$file"
size=$(($(wc -c < "$file")))

is_pointer() { [ $size -lt ${MAX_POINTER_BYTES} ] && grep -qa '^version https://git-lfs.github.com/spec/' "$file"; }
object_of() { echo "$dir/lfs/objects/$(echo "$1" | sed 's,\(..\)\(..\),\1/\2/&,')"; }
pointer() { printf 'version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %s\n' "$oid" $size; }

case $1 in
  lfs-clean)
    if [ $size -gt 0 ] && ! is_pointer; then
      oid=$(sha256sum < "$file" | cut -c1-64)
      object=$(object_of "$oid")
      # A file that came with the repository is not stored again: there may be no room for it.
      if [ ! -e "$object" ] && ! git cat-file -e "$(pointer | git hash-object --stdin)" 2> /dev/null; then
        mkdir -p "$(dirname "$object")"
        mv "$file" "$object"
      fi
      pointer
      exit
    fi;;
  lfs-smudge)
    if is_pointer; then
      oid=$(sed -n 's/^oid sha256:\([0-9a-f]*\)$/\1/p' "$file")
      object=$(object_of "$oid")
      # The computer's own settings name the command, since it differs from one computer to the next.
      if [ ! -f "$object" ] && [ -z "$GIT_LFS_SKIP_SMUDGE" ] && lfs=$(git config turnhold.lfs) &&
        NODE_OPTIONS= $lfs get "$oid" "$(sed -n 's/^size \([0-9]*\)$/\1/p' "$file")" > "$file.lfs"; then
        mkdir -p "$(dirname "$object")"
        mv "$file.lfs" "$object"
      fi
      if [ -f "$object" ]; then cat "$object"; exit; fi
      echo "warning: the LFS object of $2 is not here, so the file holds its pointer" >&2
    fi;;
  *)
    known=$dir/turnhold/$1/$(git hash-object --stdin < "$file")
    if [ -f "$known" ]; then cat "$known"; exit; fi;;
esac
cat "$file"
`;
