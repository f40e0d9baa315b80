#!/bin/sh
# ipmi_sim runs this with "get NAME" or "set NAME VALUE". Each setting is a file.
case $1 in
get) echo "$2:$(cat "$2" 2>/dev/null || echo 0)" ;;
set) echo "$3" >"$2" ;;
esac
