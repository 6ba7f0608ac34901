// tls_agent URL posts the file "secret" over HTTP/2. Without a URL it is a server for that: it
// prints its port, and has the certificate and key in the file "server.pem".
package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
)

func main() {
	if len(os.Args) == 1 {
		listener, _ := net.Listen("tcp", "127.0.0.1:0")
		fmt.Println(listener.Addr().(*net.TCPAddr).Port)
		echo := func(reply http.ResponseWriter, request *http.Request) { io.Copy(reply, request.Body) }
		log.Fatal(http.ServeTLS(listener, http.HandlerFunc(echo), "server.pem", "server.pem"))
	}
	secret, _ := os.Open("secret")
	status, _ := secret.Stat()
	request, _ := http.NewRequest("POST", os.Args[1], secret)
	request.ContentLength = status.Size()
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		log.Fatal(err)
	}
	io.Copy(io.Discard, reply.Body)
}
