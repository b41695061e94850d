/* Prints an edgepose service's poses and its state, after the checks that docs/messages.md asks of a subscriber.
 * A line is: topic seq status x y z qx qy qz qw protection_m. That of `state` goes on with the velocity, the angular
 * velocity, the latitude and the longitude. A value that the message lacks is nan.
 *
 *     make -C deploy
 *     deploy/subscriber ipc:///run/edgepose/poses [COUNT [MAX_AGE_MS]]
 */
#define _GNU_SOURCE
#include <inttypes.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <msgpack.h>
#include <zlib.h>
#include <zmq.h>

enum { VERSION = 1, MAX_TOPIC = 48, MAX_TOPICS = 16, MAX_PAYLOAD = 4096, SILENCE_MS = 1500, FUTURE_NS = 5000000 };
enum { PROBE_S = 1, PROBES = 3 };

typedef struct {
    char topic[MAX_TOPIC];
    uint64_t boot_id, seq;
} Stream;

static Stream streams[MAX_TOPICS];

static bool is_text(const msgpack_object *value, const char *text)
{
    return value && value->type == MSGPACK_OBJECT_STR && value->via.str.size == strlen(text) &&
           memcmp(value->via.str.ptr, text, value->via.str.size) == 0;
}

/* NULL if the key is absent, or has another type. */
static const msgpack_object *field(const msgpack_object *map, const char *key, msgpack_object_type type)
{
    for (uint32_t i = 0; map->type == MSGPACK_OBJECT_MAP && i < map->via.map.size; i++) {
        const msgpack_object_kv *pair = &map->via.map.ptr[i];
        if (is_text(&pair->key, key))
            return pair->val.type == type ? &pair->val : NULL;
    }
    return NULL;
}

static bool read_integer(const msgpack_object *map, const char *key, uint64_t *out)
{
    const msgpack_object *value = field(map, key, MSGPACK_OBJECT_POSITIVE_INTEGER);
    if (value)
        *out = value->via.u64;
    return value != NULL;
}

static bool read_doubles(const msgpack_object *map, const char *key, double *out, uint32_t count)
{
    const msgpack_object *list = field(map, key, MSGPACK_OBJECT_ARRAY);
    if (!list || list->via.array.size != count)
        return false;
    for (uint32_t i = 0; i < count; i++) {
        if (list->via.array.ptr[i].type != MSGPACK_OBJECT_FLOAT64)
            return false;
        out[i] = list->via.array.ptr[i].via.f64;
    }
    return true;
}

static double number_or_nan(const msgpack_object *map, const char *key)
{
    const msgpack_object *value = field(map, key, MSGPACK_OBJECT_FLOAT64);
    return value ? value->via.f64 : NAN;
}

static bool is_intact(const char *topic, const unsigned char *payload, int size)
{
    if (size < 4)
        return false;
    const unsigned char *end = payload + size - 4;
    uLong crc = crc32(crc32(0, (const Bytef *)topic, (uInt)strlen(topic)), payload, (uInt)(size - 4));
    return crc == ((uLong)end[0] << 24 | (uLong)end[1] << 16 | (uLong)end[2] << 8 | end[3]);
}

/* False for a message that was heard before. */
static bool is_new(const char *topic, uint64_t boot_id, uint64_t seq)
{
    Stream *stream = streams;
    while (stream < streams + MAX_TOPICS - 1 && stream->topic[0] && strcmp(stream->topic, topic) != 0)
        stream++;
    if (stream->topic[0] && stream->boot_id != boot_id)
        fprintf(stderr, "the service has restarted\n");
    else if (stream->topic[0] && seq <= stream->seq)
        return false;
    else if (stream->topic[0] && seq > stream->seq + 1)
        fprintf(stderr, "lost %" PRIu64 " messages\n", seq - stream->seq - 1);
    snprintf(stream->topic, MAX_TOPIC, "%s", topic);
    stream->boot_id = boot_id;
    stream->seq = seq;
    return true;
}

static int64_t age_ns(const msgpack_object *message, uint64_t stamp_ns)
{
    struct timespec now;
    clock_gettime(is_text(field(message, "clock", MSGPACK_OBJECT_STR), "tai") ? CLOCK_TAI : CLOCK_MONOTONIC, &now);
    return (int64_t)((uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec - stamp_ns);
}

/* Prints the message, or returns why it must not be used. */
static const char *use(const char *topic, const msgpack_object *message, double max_age_ms)
{
    uint64_t version, boot_id, seq, capture_ns;
    double p[3], q[4], v[3], w[3];
    bool is_state = strcmp(topic, "state") == 0;
    const msgpack_object *status = field(message, "status", MSGPACK_OBJECT_STR);
    if (!status || !read_integer(message, "version", &version) || version != VERSION ||
        !read_integer(message, "boot_id", &boot_id) || !read_integer(message, "seq", &seq) ||
        !read_integer(message, "capture_ns", &capture_ns))
        return "corrupt";
    if (!is_new(topic, boot_id, seq))
        return "repeated";
    if (!is_text(status, "measured") && !is_text(status, "predicted")) {
        printf("%s %" PRIu64 " invalid\n", topic, seq);
        return NULL;
    }
    if (!read_doubles(message, "position", p, 3) || !read_doubles(message, "orientation", q, 4))
        return "corrupt";
    if (is_state && !(read_doubles(message, "velocity", v, 3) && read_doubles(message, "angular_velocity", w, 3)))
        return "corrupt";
    int64_t age = age_ns(message, capture_ns);
    if (age < -FUTURE_NS || (double)age > max_age_ms * 1e6)
        return "stale";
    printf("%s %" PRIu64 " %.*s %.4f %.4f %.4f %.6f %.6f %.6f %.6f %.3f", topic, seq, (int)status->via.str.size,
           status->via.str.ptr, p[0], p[1], p[2], q[0], q[1], q[2], q[3], number_or_nan(message, "protection_m"));
    if (is_state)
        printf(" %.3f %.3f %.3f %.5f %.5f %.5f %.9f %.9f", v[0], v[1], v[2], w[0], w[1], w[2],
               number_or_nan(message, "latitude"), number_or_nan(message, "longitude"));
    putchar('\n');
    return NULL;
}

static void set_option(void *socket, int option, int value)
{
    zmq_setsockopt(socket, option, &value, sizeof value);
}

/* A board that loses power closes nothing, so the kernel must probe the connection. ZeroMQ's own heartbeats would do
 * that too, but they abort a subscriber whose queue is full. */
static void notice_a_dead_service(void *socket)
{
    set_option(socket, ZMQ_TCP_KEEPALIVE, 1);
    set_option(socket, ZMQ_TCP_KEEPALIVE_IDLE, PROBE_S);
    set_option(socket, ZMQ_TCP_KEEPALIVE_INTVL, PROBE_S);
    set_option(socket, ZMQ_TCP_KEEPALIVE_CNT, PROBES);
    set_option(socket, ZMQ_TCP_MAXRT, 1000 * PROBE_S * PROBES);
    set_option(socket, ZMQ_CONNECT_TIMEOUT, 1000 * PROBE_S * PROBES);
}

static bool has_more(void *socket)
{
    int more = 0;
    size_t size = sizeof more;
    zmq_getsockopt(socket, ZMQ_RCVMORE, &more, &size);
    return more;
}

static const char *hear(void *socket, msgpack_unpacked *unpacked, double max_age_ms)
{
    char topic[MAX_TOPIC] = {0};
    unsigned char payload[MAX_PAYLOAD];
    int topic_size = zmq_recv(socket, topic, MAX_TOPIC - 1, 0), size = 0, parts = 1;
    if (topic_size < 0)
        return "silence: there is no pose";
    for (; has_more(socket); parts++)
        size = zmq_recv(socket, payload, MAX_PAYLOAD, 0);
    size_t offset = 0;
    if (parts != 2 || topic_size >= MAX_TOPIC || size > MAX_PAYLOAD || !is_intact(topic, payload, size) ||
        msgpack_unpack_next(unpacked, (const char *)payload, (size_t)size, &offset) != MSGPACK_UNPACK_SUCCESS)
        return "corrupt";
    return use(topic, &unpacked->data, max_age_ms);
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        fprintf(stderr, "usage: %s ENDPOINT [COUNT [MAX_AGE_MS]]\n", argv[0]);
        return 2;
    }
    long count = argc > 2 ? atol(argv[2]) : 0;
    double max_age_ms = argc > 3 ? atof(argv[3]) : 100;
    void *context = zmq_ctx_new(), *socket = zmq_socket(context, ZMQ_SUB);
    zmq_setsockopt(socket, ZMQ_SUBSCRIBE, "pose.", 5);
    zmq_setsockopt(socket, ZMQ_SUBSCRIBE, "state", 5);
    set_option(socket, ZMQ_RCVTIMEO, SILENCE_MS);
    set_option(socket, ZMQ_LINGER, 0);
    notice_a_dead_service(socket);
    if (zmq_connect(socket, argv[1]) != 0) {
        fprintf(stderr, "%s: %s\n", argv[1], zmq_strerror(zmq_errno()));
        return 1;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    msgpack_unpacked unpacked;
    msgpack_unpacked_init(&unpacked);
    for (long used = 0; count <= 0 || used < count;) {
        const char *fault = hear(socket, &unpacked, max_age_ms);
        if (fault)
            fprintf(stderr, "%s\n", fault);
        else
            used++;
    }
    msgpack_unpacked_destroy(&unpacked);
    zmq_close(socket);
    zmq_ctx_term(context);
    return 0;
}
