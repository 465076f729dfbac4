#!/bin/sh
# Registers a game server with Muster, or lists the servers, using curl and jq.
#
#   game.sh URL serve PORT NAME    stay listed until stopped
#   game.sh URL list
set -eu
servers="$1/v1/games/example/servers"

if [ "$2" = list ]; then
  curl -fsS "$servers?sort=players" | jq -r '.servers[] | "\(.ip):\(.port) \(.name)"'
  exit
fi

server="$servers/$3"
fields=$(jq -n --arg name "$4" '{name: $name, max_players: 8}')
key=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')

# The key is passed to curl on standard input, because other users of the machine can see a command line.
tell() {
  echo "Authorization: Bearer $key" | curl -sS --max-time 10 -H @- "$@" "$server"
}
trap 'tell -X DELETE; exit 0' INT TERM

# The same PUT registers the server, renews its listing, and registers it again if the tracker has lost it.
while true; do
  reply=$(tell -X PUT -d "$fields") || reply='{}'
  printf %s "$reply" | jq -r '.detail // empty' >&2
  sleep "$(printf %s "$reply" | jq '.heartbeat_interval // 5')" &
  wait $!
done
