/* A minimal game on libenet, between a host and a player who may both be behind NAT routers. If they
 * cannot reach each other directly, they meet at the tracker's relay.
 *
 *   cc join.c -o join -lenet
 *   join URL host PORT    prints a code, and welcomes players until it is stopped
 *   join URL play CODE
 *
 * It speaks plain HTTP over IPv4, to a URL of the form http://HOST:PORT. A real game would make its
 * requests over HTTPS, and off the thread that runs the game.
 */
#define _DEFAULT_SOURCE
#include <enet/enet.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>

enum { GUESTS = 64, NO_PONG = -1, PONG_GOOD = 0, PONG_AGAIN = 1, PONG_WRONG_IP = 2 };

static ENetHost *game;
static ENetAddress tracker, tracker_udp;
static char tracker_name[256], key[33], lan[32], reply[8192];
static int pong = NO_PONG;

/* The peers that the tracker has introduced. On a host these are players' addresses, and on a player they are
 * the host's. `hellos` is how many more MSTRh datagrams a host has to send to that address. If the address is a
 * port on a relay, `pass` is what we must send there first, in hexadecimal. Otherwise it is empty. */
static struct { ENetAddress address; enet_uint32 since; int hellos; char pass[129]; } others[GUESTS];
static size_t other_count;
static ENetAddress answered;

/* --- HTTP --- */

/* Sends an HTTP request. Returns the socket from which to read the reply, or -1 on failure. */
static int request(const char *method, const char *path, const char *body) {
    int tcp = enet_socket_create(ENET_SOCKET_TYPE_STREAM);
    enet_socket_set_option(tcp, ENET_SOCKOPT_SNDTIMEO, 1000);
    enet_socket_set_option(tcp, ENET_SOCKOPT_RCVTIMEO, 1000);
    enet_socket_connect(tcp, &tracker);
    if (dprintf(tcp,
                "%s /v1/games/example/%s HTTP/1.0\r\nHost: %s\r\nAuthorization: Bearer %s\r\n"
                "Content-Length: %zu\r\n\r\n%s",
                method, path, tracker_name, key, strlen(body), body) > 0)
        return tcp;
    close(tcp);
    return -1;
}

/* Returns the part of `text` that follows `marker`, or "" if `marker` is not there. */
static const char *after(const char *text, const char *marker) {
    const char *found = strstr(text, marker);
    return found ? found + strlen(marker) : "";
}

/* Sends an HTTP request and reads the response into `reply`. Returns the status code, or 0 if the tracker is
 * unreachable. */
static int ask(const char *method, const char *path, const char *body) {
    int tcp = request(method, path, body);
    size_t length = 0;
    for (ssize_t got; (got = read(tcp, reply + length, sizeof reply - 1 - length)) > 0;) length += (size_t)got;
    close(tcp);
    reply[length] = '\0';
    tracker_udp = (ENetAddress){tracker.host, (enet_uint16)atoi(after(reply, "muster-ping-port:"))};
    char udp_name[256]; /* a tracker behind a CDN names another host for datagrams */
    if (sscanf(after(reply, "muster-ping-host:"), "%255s", udp_name) == 1) enet_address_set_host(&tracker_udp, udp_name);
    return atoi(after(reply, " "));
}

static void print_refusal(void) {
    const char *detail = after(reply, "\"detail\":\"");
    fprintf(stderr, "%.*s\n", *detail ? (int)strcspn(detail, "\"") : 99, *detail ? detail : "cannot reach the tracker");
}

/* Adds each {"ip":…,"port":…} and {"ip":…,"port":…,"pass":…} in `json` to `others`. */
static void note_others(const char *json) {
    for (ENetAddress address; *(json = after(json, "{\"ip\":\""));) {
        char ip[16], pass[129] = "";
        if (sscanf(json, "%15[0-9.]\",\"port\":%hu,\"pass\":\"%128[0-9a-f]", ip, &address.port, pass) < 2) continue;
        enet_address_set_host_ip(&address, ip);
        size_t slot = other_count++ % GUESTS;
        others[slot].address = address, others[slot].since = enet_time_get(), others[slot].hellos = 5;
        strcpy(others[slot].pass, pass);
    }
}

/* --- Datagrams on ENet's own socket --- */

static void send_bytes(const ENetAddress *to, const void *bytes, size_t length) {
    enet_socket_send(game->socket, to, &(ENetBuffer){(void *)bytes, length}, 1);
}

static void send_hex(const ENetAddress *to, const char *hex) {
    unsigned char bytes[160];
    size_t length = 0;
    while (length < sizeof bytes && sscanf(hex + 2 * length, "%2hhx", &bytes[length]) == 1) length++;
    send_bytes(to, bytes, length);
}

/* Sends MSTRh or MSTRk to one of `others`, after its pass if it is a relay. */
static void greet(size_t n, const char *greeting) {
    if (*others[n].pass) send_hex(&others[n].address, others[n].pass);
    send_bytes(&others[n].address, greeting, 5);
}

/* Returns whether the tracker introduced the sender in the last 30 s. Only the IP is compared, because a
 * router may use a different outside port for each destination. */
static int was_introduced(const ENetAddress *sender) {
    for (size_t n = 0; n < GUESTS; n++)
        if (others[n].address.host == sender->host && enet_time_get() - others[n].since < 30000) return 1;
    return 0;
}

static int intercept(ENetHost *host, ENetEvent *event) {
    (void)event;
    if (host->receivedDataLength != 5 || memcmp(host->receivedData, "MSTR", 4)) return 0;
    const ENetAddress *sender = &host->receivedAddress;
    int kind = host->receivedData[4];
    if (kind <= PONG_WRONG_IP && sender->host == tracker_udp.host) pong = kind;
    if (kind == 'k' && was_introduced(sender)) send_bytes(sender, "MSTRh", 5);
    if (kind == 'h' && was_introduced(sender)) answered = *sender;
    return 1;
}

static void say(ENetPeer *peer, const char *text) {
    enet_peer_send(peer, 0, enet_packet_create(text, strlen(text), ENET_PACKET_FLAG_RELIABLE));
}

static int is_due(enet_uint32 time) { return enet_time_get() >= time; }

/* --- The host --- */

static enet_uint32 reopen_at; /* when to reopen the stream of joins; each registration needs a new one */

/* Registers if necessary, and then sends the `locate` bytes from ENet's socket at intervals. They show the
 * tracker that socket's outside port, and also renew the listing. */
static void stay_listed(void) {
    static char locate[321];
    static enet_uint32 due, interval;
    if (pong == PONG_GOOD) pong = NO_PONG, due = enet_time_get() + interval;
    if (pong == PONG_AGAIN) pong = NO_PONG, *locate = '\0';
    if (!is_due(due)) return;
    due = enet_time_get() + (*locate ? 500 : 2000);
    if (!*locate) {
        char path[32], body[128];
        snprintf(path, sizeof path, "servers/%d", game->address.port);
        snprintf(body, sizeof body, "{\"private\":true,\"joinable\":true,\"lan\":\"%s\"}", lan);
        ask("PUT", path, body);
        if (sscanf(after(reply, "\"locate\":\""), "%320[0-9a-f]", locate) != 1) return print_refusal();
        interval = (enet_uint32)(1000 * atof(after(reply, "\"heartbeat_interval\":")));
        if (interval > 20000) interval = 20000; /* routers drop a NAT mapping that is idle for 30 s */
        reopen_at = 0;
        printf("code %.8s\n", after(reply, "\"join_code\":\""));
    }
    send_hex(&tracker_udp, locate);
}

/* Reads the event stream on which the tracker sends the addresses of joining players. Reopens the stream if
 * it ends or is silent for 25 s. */
static void hear_of_players(void) {
    static int stream = -1;
    static char line[512];
    static size_t length;
    if (is_due(reopen_at)) {
        char path[32];
        snprintf(path, sizeof path, "servers/%d/joins", game->address.port);
        close(stream);
        stream = request("GET", path, ""), length = 0, reopen_at = enet_time_get() + 2000;
    }
    ssize_t got = -1;
    while (stream >= 0 && (got = recv(stream, line + length, 1, MSG_DONTWAIT)) == 1) {
        reopen_at = enet_time_get() + 25000;
        if (line[length] != '\n' && ++length < sizeof line - 1) continue;
        line[length] = '\0', length = 0;
        if (!strncmp(line, "data:", 5)) note_others(line);
    }
    if (stream >= 0 && (got == 0 || errno != EAGAIN)) close(stream), stream = -1, reopen_at = enet_time_get() + 500;
}

static int host(void) {
    for (;;) {
        stay_listed();
        hear_of_players();
        for (size_t n = 0; n < GUESTS; n++) /* send each new player five hellos, 100 ms apart */
            if (others[n].hellos > 0 && is_due(others[n].since + 100 * (enet_uint32)(5 - others[n].hellos)))
                others[n].hellos--, greet(n, "MSTRh");

        ENetEvent event;
        if (enet_host_service(game, &event, 20) > 0 && event.type == ENET_EVENT_TYPE_RECEIVE) {
            puts("a player is here");
            say(event.peer, "welcome");
            enet_packet_destroy(event.packet);
        }
    }
    return 0;
}

/* --- The player --- */

/* Sends MSTRk to each of the host's addresses. Until the host has had time to send, datagrams for its public
 * IP get a TTL of 2, which opens our router but does not reach the host's. If ours arrived first, some
 * routers would treat it as their own, and give the host's datagrams a different outside port. */
static void knock(int has_host_sent) {
    for (size_t n = 0; n < other_count && n < GUESTS; n++) {
        int is_outside = !*others[n].pass && others[n].address.host == others[0].address.host;
        int ttl = is_outside && !has_host_sent ? 2 : 64, usual = 64;
        setsockopt(game->socket, IPPROTO_IP, IP_TTL, &ttl, sizeof ttl);
        greet(n, "MSTRk");
        setsockopt(game->socket, IPPROTO_IP, IP_TTL, &usual, sizeof usual);
    }
}

static int ask_to_join(const char *code, int wants_relay) {
    char body[160];
    snprintf(body, sizeof body, "{\"server\":\"%.*s\",\"lan\":\"%s\",\"relay\":%s}", (int)strcspn(code, "\"\\"), code, lan,
             wants_relay ? "true" : "false");
    return ask("POST", "joins", body);
}

static int is_relay(const ENetAddress *address) {
    for (size_t n = 0; n < GUESTS; n++)
        if (*others[n].pass && others[n].address.host == address->host && others[n].address.port == address->port) return 1;
    return 0;
}

/* Asks the tracker to introduce us to the host, and punches through the NATs. After 2 s it tries a relay too.
 * Returns whether the host answered, and prints the reason if it did not. */
static int find_a_way(const char *code) {
    char ticket[321] = "";
    int status = 0;
    enet_uint32 relay_at = enet_time_get() + 2000, deadline = enet_time_get() + 8000, passed_on = 0;
    for (int round = 0; !answered.port && !is_due(deadline); round++) {
        if (round % 4 == 0 && (status != 201 || (pong == PONG_AGAIN && !passed_on))) {
            other_count = 0, pong = NO_PONG, *ticket = '\0', status = ask_to_join(code, 0);
            sscanf(after(reply, "\"ticket\":\""), "%320[0-9a-f]", ticket);
            note_others(after(reply, "\"addresses\":"));
        }
        if (status / 100 == 4 || pong == PONG_WRONG_IP) break;
        if (status == 201 && is_due(relay_at)) {
            /* Ask again later, in case this relay has just died. A game without a relay gets 409. */
            relay_at = ask_to_join(code, 1) == 409 ? deadline : enet_time_get() + 2500;
            note_others(after(reply, "\"relay\":"));
        }
        knock(passed_on && is_due(passed_on + 1200));
        /* Send the ticket every round until the tracker confirms that it has told the host. After that, send
         * it every fourth round, in case the host was reconnecting and missed the notification. */
        if (*ticket && (!passed_on || round % 4 == 0)) send_hex(&tracker_udp, ticket);
        for (enet_uint32 next = enet_time_get() + 250; !answered.port && !is_due(next);) {
            enet_host_service(game, &(ENetEvent){0}, 10);
            if (pong == PONG_GOOD && !passed_on) passed_on = enet_time_get();
        }
    }
    if (answered.port) return 1;
    if (status != 201) print_refusal();
    else if (!*ticket) fputs("the host did not answer through the relay\n", stderr);
    else if (passed_on)
        fprintf(stderr,
                "the host did not answer: it has quit, or its router or yours allows no direct connection; ask the "
                "host to forward UDP port %d, let someone else host, or try another network\n",
                others[0].address.port);
    else if (pong == PONG_AGAIN) fputs("the tracker cannot tell the host just now; try again\n", stderr);
    else fputs("UDP does not get to the tracker; turn off any proxy or VPN, or try another network\n", stderr);
    return 0;
}

static int play(const char *code) {
    if (!find_a_way(code)) return 1;
    ENetPeer *peer = enet_host_connect(game, &answered, 1, 0);
    peer->roundTripTime = 150; /* ENet's initial estimate of 500 ms would delay a resend by seconds */
    for (enet_uint32 deadline = enet_time_get() + 8000; !is_due(deadline);) {
        ENetEvent event;
        /* Wait only briefly, because ENet resends lost datagrams only between waits. */
        if (enet_host_service(game, &event, 20) <= 0) continue;
        if (event.type == ENET_EVENT_TYPE_CONNECT) say(peer, "may I play?");
        if (event.type != ENET_EVENT_TYPE_RECEIVE) continue;
        char ip[16];
        enet_address_get_host_ip(&answered, ip, sizeof ip);
        int is_welcome = event.packet->dataLength == 7 && !memcmp(event.packet->data, "welcome", 7);
        printf("%s:%d says %s%s\n", ip, answered.port, is_welcome ? "welcome" : "something else",
               is_relay(&answered) ? ", through a relay" : "");
        enet_peer_disconnect_now(peer, 0);
        return 0;
    }
    return fputs("the host has gone\n", stderr), 1;
}

/* --- Both --- */

/* Sets `lan` to the address at which players behind the same router can reach ENet's socket, if this machine
 * has a private address. */
static void find_lan(void) {
    ENetAddress own = {0};
    int probe = enet_socket_create(ENET_SOCKET_TYPE_DATAGRAM);
    enet_socket_connect(probe, &tracker);
    enet_socket_get_address(probe, &own);
    close(probe);
    const unsigned char *ip = (const unsigned char *)&own.host;
    if (ip[0] == 10 || (ip[0] == 172 && ip[1] / 16 == 1) || (ip[0] == 192 && ip[1] == 168) ||
        (ip[0] == 100 && ip[1] / 64 == 1))
        snprintf(lan, sizeof lan, "%d.%d.%d.%d:%d", ip[0], ip[1], ip[2], ip[3], game->address.port);
}

int main(int argc, char **argv) {
    int is_host = argc == 4 && !strcmp(argv[2], "host"), is_player = argc == 4 && !strcmp(argv[2], "play");
    if (!(is_host || is_player) || sscanf(argv[1], "http://%255[^:]:%hu", tracker_name, &tracker.port) != 2)
        return fputs("usage: join http://HOST:PORT host PORT | join http://HOST:PORT play CODE\n", stderr), 2;
    if (enet_initialize() || enet_address_set_host(&tracker, tracker_name)) return fputs("no such host\n", stderr), 1;
    game = enet_host_create(&(ENetAddress){ENET_HOST_ANY, is_host ? (enet_uint16)atoi(argv[3]) : 0}, GUESTS, 1, 0, 0);
    unsigned char random[16];
    if (!game || getentropy(random, sizeof random)) return perror("cannot start"), 1;
    for (size_t i = 0; i < sizeof random; i++) sprintf(key + 2 * i, "%02x", random[i]);

    game->intercept = intercept;
    enet_time_set(1);
    setlinebuf(stdout);
    signal(SIGPIPE, SIG_IGN);
    find_lan();
    return is_host ? host() : play(argv[3]);
}
