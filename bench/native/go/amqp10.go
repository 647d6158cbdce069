package main

import (
	"context"
	"time"

	"github.com/Azure/go-amqp"
)

var ctx = context.Background()

func openSession(url string) *amqp.Session {
	return must(must(amqp.Dial(ctx, url, &amqp.ConnOptions{MaxFrameSize: frameSize})).NewSession(ctx, nil))
}

func publish10(url string, body []byte, window int) stretch {
	sender := must(openSession(url).NewSender(ctx, "/queues/bench", nil))
	message := &amqp.Message{Header: &amqp.MessageHeader{Durable: true, Priority: 4}, Data: [][]byte{body}}
	receipts := make(chan amqp.SendReceipt, window)
	awaitOldest := func() {
		receipt := <-receipts
		if _, accepted := must(receipt.Wait(ctx)).(*amqp.StateAccepted); !accepted {
			panic("a message was not accepted")
		}
	}
	return func(deadline time.Time) {
		for ; time.Now().Before(deadline); total++ {
			if len(receipts) == window {
				awaitOldest()
			}
			receipts <- must(sender.SendWithReceipt(ctx, message, nil))
		}
		for len(receipts) > 0 {
			awaitOldest()
		}
	}
}

// It has no way to settle several deliveries at once.
func consume10(url string, _ []byte, window int) stretch {
	receiver := must(openSession(url).NewReceiver(ctx, "/queues/bench", &amqp.ReceiverOptions{Credit: int32(window)}))
	return func(deadline time.Time) {
		for time.Now().Before(deadline) {
			message := must(receiver.Receive(ctx, nil))
			readBody(message.GetData())
			check(receiver.AcceptMessage(ctx, message))
		}
	}
}
