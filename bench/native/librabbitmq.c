/* Built twice. With LENT it reads frames directly, and a body is valid only until the next one is read.
 * Without, it calls amqp_consume_message, which hands over a message that the caller owns, as the other clients do. */
#include <amqp.h>
#include <amqp_tcp_socket.h>

#include "driver.h"

static amqp_connection_state_t connection;

static void open_link(void) {
  connection = amqp_new_connection();
  REQUIRE(amqp_socket_open(amqp_tcp_socket_new(connection), "127.0.0.1", port) == AMQP_STATUS_OK);
  amqp_login(connection, "/", 0, FRAME_SIZE, 0, AMQP_SASL_METHOD_PLAIN, "guest", "guest");
  REQUIRE(amqp_channel_open(connection, 1));
  if (publishing) {
    REQUIRE(amqp_confirm_select(connection, 1));
  } else {
    REQUIRE(amqp_basic_qos(connection, 1, 0, window, 0));
    REQUIRE(amqp_basic_consume(connection, 1, amqp_cstring_bytes("bench"), amqp_empty_bytes, 0, 0, 0, amqp_empty_table));
  }
}

static amqp_frame_t next_frame(int type) {
  amqp_frame_t frame;
  REQUIRE(amqp_simple_wait_frame(connection, &frame) == AMQP_STATUS_OK && frame.frame_type == type);
  return frame;
}

static void *next_method(amqp_method_number_t id) {
  amqp_maybe_release_buffers(connection);
  amqp_method_t method = next_frame(AMQP_FRAME_METHOD).payload.method;
  REQUIRE(method.id == id);
  return method.decoded;
}

static void publish(double deadline) {
  amqp_basic_properties_t properties = {._flags = AMQP_BASIC_DELIVERY_MODE_FLAG, .delivery_mode = 2};
  amqp_bytes_t queue = amqp_cstring_bytes("bench"), content = {size, body};
  long confirmed = total;
  do {
    for (bool more = before(deadline); more && total - confirmed < window; total++)
      REQUIRE(amqp_basic_publish(connection, 1, amqp_empty_bytes, queue, 1, 0, &properties, content) == AMQP_STATUS_OK);
    if (confirmed < total) confirmed = ((amqp_basic_ack_t *)next_method(AMQP_BASIC_ACK_METHOD))->delivery_tag;
  } while (confirmed < total || before(deadline));
}

#ifdef LENT
static uint64_t take_delivery(void) {
  uint64_t tag = ((amqp_basic_deliver_t *)next_method(AMQP_BASIC_DELIVER_METHOD))->delivery_tag;
  for (uint64_t left = next_frame(AMQP_FRAME_HEADER).payload.properties.body_size; left > 0;) {
    amqp_bytes_t part = next_frame(AMQP_FRAME_BODY).payload.body_fragment;
    read_body(part.bytes, part.len);
    left -= part.len;
  }
  return tag;
}
#else
static uint64_t take_delivery(void) {
  amqp_envelope_t envelope;
  amqp_maybe_release_buffers(connection);
  REQUIRE(amqp_consume_message(connection, &envelope, NULL, 0).reply_type == AMQP_RESPONSE_NORMAL);
  uint64_t tag = envelope.delivery_tag;
  read_body(envelope.message.body.bytes, envelope.message.body.len);
  amqp_destroy_envelope(&envelope);
  return tag;
}
#endif

static void consume(double deadline) {
  while (before(deadline)) {
    uint64_t tag = 0;
    for (int i = 0; i < (window + 3) / 4; i++, total++) tag = take_delivery();
    REQUIRE(amqp_basic_ack(connection, 1, tag, 1) == AMQP_STATUS_OK);
  }
}
