package main

import (
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func openChannel(url string) *amqp.Channel {
	return must(must(amqp.DialConfig(url, amqp.Config{FrameSize: frameSize})).Channel())
}

func publish091(url string, body []byte, window int) stretch {
	channel := openChannel(url)
	check(channel.Confirm(false))
	confirms := channel.NotifyPublish(make(chan amqp.Confirmation, window))
	return func(deadline time.Time) {
		for inFlight := 0; inFlight > 0 || time.Now().Before(deadline); inFlight-- {
			for ; inFlight == 0 || inFlight < window && time.Now().Before(deadline); inFlight++ {
				check(channel.Publish("", "bench", true, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: body}))
				total++
			}
			if !(<-confirms).Ack {
				panic("a message was not confirmed")
			}
		}
	}
}

func consume091(url string, _ []byte, window int) stretch {
	channel := openChannel(url)
	check(channel.Qos(window, 0, false))
	deliveries := must(channel.Consume("bench", "", false, false, false, false, nil))
	return func(deadline time.Time) {
		for time.Now().Before(deadline) {
			var delivery amqp.Delivery
			for range (window + 3) / 4 {
				delivery = <-deliveries
				readBody(delivery.Body)
			}
			check(delivery.Ack(true))
		}
	}
}
