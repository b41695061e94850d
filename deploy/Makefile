# Needs libzmq3-dev, zlib1g-dev and libmsgpack-dev, which later releases call libmsgpack-c-dev.
PACKAGES := libzmq zlib $(shell pkg-config --exists msgpack-c && echo msgpack-c || echo msgpack)
CFLAGS += -std=c11 -O2 -Wall -Wextra $(shell pkg-config --cflags $(PACKAGES))
LDLIBS += $(shell pkg-config --libs $(PACKAGES))

subscriber: subscriber.c
