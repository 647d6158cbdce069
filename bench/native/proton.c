/* Drives Proton's engine from a plain socket, without the proactor's threads and locks. */
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <proton/connection_driver.h>
#include <proton/engine.h>
#include <proton/message.h>
#include <proton/sasl.h>
#include <unistd.h>

#include "driver.h"

static pn_connection_driver_t driver;
static pn_link_t *amqp_link;
static pn_message_t *message;
static char *encoded;
static size_t capacity;
static long confirmed;
static int fd;

static void open_link(void) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  fd = socket(AF_INET, SOCK_STREAM, 0);
  REQUIRE(connect(fd, (struct sockaddr *)&address, sizeof address) == 0);
  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));

  REQUIRE(pn_connection_driver_init(&driver, NULL, NULL) == 0);
  pn_transport_set_max_frame(driver.transport, FRAME_SIZE);
  pn_connection_set_container(driver.connection, "bench");
  pn_connection_open(driver.connection);
  pn_session_t *session = pn_session(driver.connection);
  pn_session_open(session);
  amqp_link = (publishing ? pn_sender : pn_receiver)(session, "bench");
  pn_terminus_set_address((publishing ? pn_link_target : pn_link_source)(amqp_link), "/queues/bench");
  pn_link_open(amqp_link);

  encoded = malloc(capacity = size + 1024);
  message = pn_message();
  pn_message_set_durable(message, true);
  pn_message_set_inferred(message, true);
  pn_data_put_binary(pn_message_body(message), pn_bytes(size, body));
}

static void on_delivery(pn_delivery_t *delivery) {
  if (publishing) {
    REQUIRE(pn_delivery_remote_state(delivery) == PN_ACCEPTED);
    confirmed++;
  } else {
    if (!pn_delivery_readable(delivery) || pn_delivery_partial(delivery)) return;
    REQUIRE(pn_message_decode(message, encoded, pn_link_recv(amqp_link, encoded, capacity)) == 0);
    pn_data_t *data = pn_message_body(message);
    pn_data_next(data);
    pn_bytes_t content = pn_data_get_binary(data);
    read_body(content.start, content.size);
    pn_delivery_update(delivery, PN_ACCEPTED);
    total++;
  }
  pn_delivery_settle(delivery);
}

static void handle_events(void) {
  for (pn_event_t *event; (event = pn_connection_driver_next_event(&driver));)
    if (pn_event_type(event) == PN_DELIVERY) on_delivery(pn_event_delivery(event));
}

static void write_all(void) {
  handle_events();
  for (pn_bytes_t out; (out = pn_connection_driver_write_buffer(&driver)).size > 0;) {
    ssize_t written = write(fd, out.start, out.size);
    REQUIRE(written > 0);
    pn_connection_driver_write_done(&driver, written);
  }
}

static void read_once(void) {
  pn_rwbytes_t in = pn_connection_driver_read_buffer(&driver);
  ssize_t length = read(fd, in.start, in.size);
  REQUIRE(length > 0);
  pn_connection_driver_read_done(&driver, length);
  handle_events();
}

static void publish(double deadline) {
  for (bool more; (more = before(deadline)) || confirmed < total; read_once()) {
    for (size_t unwritten = 0; more && total - confirmed < window && pn_link_credit(amqp_link) > 0; total++) {
      size_t length = capacity;
      REQUIRE(pn_message_encode(message, encoded, &length) == 0);
      pn_delivery(amqp_link, pn_dtag((const char *)&total, sizeof total));
      pn_link_send(amqp_link, encoded, length);
      pn_link_advance(amqp_link);
      /* Proton moves its pending output down after each write, so a long backlog would be costly. */
      if ((unwritten += length) >= FRAME_SIZE / 2) {
        write_all();
        unwritten = 0;
      }
    }
    write_all();
  }
}

static void consume(double deadline) {
  while (before(deadline)) {
    int used = window - pn_link_credit(amqp_link);
    if (used >= (window + 3) / 4) {
      pn_link_flow(amqp_link, used);
      write_all();
    }
    read_once();
  }
}
