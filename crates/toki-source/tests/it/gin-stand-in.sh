#!/bin/sh
# Plays Gin's side of the view contract. Its one snapshot is the folder $GIN_FILES, named $GIN_ROOT.
set -eu

case "$*" in
"view versions")
    echo "{\"versions\":$GIN_VERSIONS,\"later\":true}"
    ;;
"view place --version 1 --snapshot "*" --into "*)
    cp -RP "$GIN_FILES/." "$8"
    echo "{\"root\":\"$GIN_ROOT\"}"
    ;;
*)
    exit 2
    ;;
esac
