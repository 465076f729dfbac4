/* Registers a game server with Muster, or lists the servers, using POSIX sockets and no JSON library.
 *
 *   cc game.c -o game
 *   game URL serve PORT NAME    stay listed until stopped
 *   game URL list
 *
 * It speaks plain HTTP over IPv4, to a URL of the form http://HOST:PORT.
 */
#define _DEFAULT_SOURCE
#include <arpa/inet.h>
#include <netdb.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

static struct sockaddr_in tracker;
static char host[256], key[33];
static char reply[1 << 20]; /* enough for a compact list of 170,000 servers */
static volatile sig_atomic_t stopping;

/* Sends an HTTP request and reads the response into `reply`. Returns its length, or 0 if the tracker is
 * unreachable. */
static size_t ask(const char *method, const char *suffix, const char *body) {
    int tcp = socket(AF_INET, SOCK_STREAM, 0);
    struct timeval timeout = {.tv_sec = 10};
    size_t length = 0;
    setsockopt(tcp, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    if (connect(tcp, (struct sockaddr *)&tracker, sizeof tracker) == 0) {
        dprintf(tcp,
                "%s /v1/games/example/servers%s HTTP/1.0\r\nHost: %s\r\n"
                "Authorization: Bearer %s\r\nContent-Length: %zu\r\n\r\n%s",
                method, suffix, host, key, strlen(body), body);
        for (ssize_t got; (got = read(tcp, reply + length, sizeof reply - 1 - length)) > 0;)
            length += (size_t)got;
    }
    close(tcp);
    reply[length] = '\0';
    return length;
}

/* Returns the text that follows `marker` in `reply`, or "" if `marker` is not there. */
static const char *after(const char *marker) {
    const char *found = strstr(reply, marker);
    return found ? found + strlen(marker) : "";
}

/* Sends the ticket (the `ping` value of the PUT's reply) over UDP to renew the listing. Returns whether the
 * tracker answers that the server is still listed. */
static int ping(const char *hex, int port) {
    unsigned char bytes[128];
    size_t length = 0;
    while (length < sizeof bytes && sscanf(hex + 2 * length, "%2hhx", &bytes[length]) == 1) length++;
    struct sockaddr_in to = tracker;
    to.sin_port = htons((uint16_t)port);
    struct pollfd udp = {.fd = socket(AF_INET, SOCK_DGRAM, 0), .events = POLLIN};
    int listed = connect(udp.fd, (struct sockaddr *)&to, sizeof to) == 0 && send(udp.fd, bytes, length, 0) > 0 &&
                 poll(&udp, 1, 1000) == 1 && recv(udp.fd, bytes, sizeof bytes, 0) == 5 && !memcmp(bytes, "MSTR\0", 5);
    close(udp.fd);
    return listed;
}

static void stop(int signal) { stopping = signal; }

static int serve(int port, const char *name) {
    unsigned char random[16];
    if (getentropy(random, sizeof random)) return 1;
    for (size_t i = 0; i < sizeof random; i++) sprintf(key + 2 * i, "%02x", random[i]);

    char path[16], body[1024] = "{\"max_players\":8,\"name\":\"", *end = body + strlen(body);
    for (; *name && end < body + sizeof body - 5; *end++ = *name++)
        if (*name == '"' || *name == '\\') *end++ = '\\';
    strcpy(end, "\"}");
    snprintf(path, sizeof path, "/%d", port);

    signal(SIGINT, stop);
    signal(SIGTERM, stop);
    signal(SIGPIPE, SIG_IGN);
    while (!stopping) {
        ask("PUT", path, body);
        const char *ticket = after("\"ping\":\"");
        if (!*ticket) fprintf(stderr, "not listed: %s\n", after("\r\n\r\n"));
        int interval_ms = *ticket ? (int)(1000 * atof(after("\"heartbeat_interval\":"))) : 5000;
        do poll(NULL, 0, interval_ms); /* the game would run here */
        while (!stopping && *ticket && ping(ticket, atoi(after("muster-ping-port:"))));
    }
    ask("DELETE", path, "");
    return 0;
}

static int list(void) {
    const char *end = reply + ask("GET", "?format=compact", ""), *body = after("\r\n\r\n");
    if (atoi(after(" ")) != 200 || end - body < 8) return fprintf(stderr, "no list: %s\n", body), 1;
    uint32_t count; /* the number of IPv4 servers, which come before the IPv6 ones */
    memcpy(&count, body, 4);
    const unsigned char *server = (const unsigned char *)body + 8;
    for (count = ntohl(count); count > 0 && (const char *)server + 6 <= end; count--, server += 6)
        printf("%d.%d.%d.%d:%d\n", server[0], server[1], server[2], server[3], server[4] << 8 | server[5]);
    return 0;
}

int main(int argc, char **argv) {
    char port[6];
    struct addrinfo wanted = {.ai_family = AF_INET}, *found;
    if (argc >= 3 && sscanf(argv[1], "http://%255[^:]:%5[0-9]", host, port) == 2 &&
        getaddrinfo(host, port, &wanted, &found) == 0) {
        memcpy(&tracker, found->ai_addr, sizeof tracker);
        freeaddrinfo(found);
        if (argc == 5 && !strcmp(argv[2], "serve")) return serve(atoi(argv[3]), argv[4]);
        if (argc == 3 && !strcmp(argv[2], "list")) return list();
    }
    fputs("usage: game http://HOST:PORT serve PORT NAME | game http://HOST:PORT list\n", stderr);
    return 2;
}
