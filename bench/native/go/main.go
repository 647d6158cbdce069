// Drivers for amqp091-go and Azure go-amqp. Run as ../driver.h describes, with the client's name in front.
package main

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"syscall"
	"time"
)

const (
	fill      = 'x'
	frameSize = 131072
)

// Messages sent or handled, and body bytes read.
var total, bodyBytes int

// A stretch works until the deadline. When publishing, it ends with nothing in flight.
type stretch func(deadline time.Time)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func readBody(body []byte) {
	if len(body) > 0 && body[len(body)-1] == fill {
		bodyBytes += len(body)
	}
	total++
}

func cpuMicros() int64 {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return (usage.Utime.Nano() + usage.Stime.Nano()) / 1000
}

func main() {
	number := func(index int) int { return must(strconv.Atoi(os.Args[index])) }
	after := func(index int) time.Time { return time.Now().Add(time.Duration(number(index)) * time.Millisecond) }
	open := map[string]func(url string, body []byte, window int) stretch{
		"amqp091-go publish": publish091,
		"amqp091-go consume": consume091,
		"go-amqp publish":    publish10,
		"go-amqp consume":    consume10,
	}[os.Args[1]+" "+os.Args[3]]
	run := open("amqp://guest:guest@127.0.0.1:"+os.Args[2], bytes.Repeat([]byte{fill}, number(4)), number(5))

	run(after(6))
	warm, cpu, wall := total, cpuMicros(), time.Now()
	run(after(7))
	fmt.Printf(`{"messages":%d,"total":%d,"bytes":%d,"cpuMicros":%d,"wallMicros":%d}`+"\n",
		total-warm, total, bodyBytes, cpuMicros()-cpu, time.Since(wall).Microseconds())
	os.Stdin.Read(make([]byte, 1))
}
