/* A libenet server with one peer slot, which pings a tracker from its game socket.
 *
 *   enet_server PORT TRACKER_IP TRACKER_PORT TICKET
 */
#include <enet/enet.h>
#include <stdio.h>
#include <stdlib.h>

int main(int count, char **arguments) {
  if (count != 5 || enet_initialize() != 0) return 2;
  ENetAddress own = {ENET_HOST_ANY, (enet_uint16)atoi(arguments[1])};
  ENetAddress tracker = {ENET_HOST_ANY, (enet_uint16)atoi(arguments[3])};
  ENetHost *host = enet_host_create(&own, 1, 2, 0, 0);
  if (!host || enet_address_set_host_ip(&tracker, arguments[2]) != 0) return 1;

  unsigned char ticket[256];
  ENetBuffer ping = {ticket, 0};
  while (ping.dataLength < sizeof ticket &&
         sscanf(arguments[4] + 2 * ping.dataLength, "%2hhx", &ticket[ping.dataLength]) == 1)
    ping.dataLength++;

  for (;;) {
    ENetEvent event;
    enet_socket_send(host->socket, &tracker, &ping, 1);
    if (enet_host_service(host, &event, 300) > 0) fprintf(stderr, "the game saw event %d\n", event.type);
  }
}
