//! A relay that loses a server's answers, or a client's puts, on demand.

use std::io::{self, Read};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

#[derive(Default)]
pub struct Route {
    /// The server's address, while it runs.
    pub target: Option<String>,
    /// So many of the next answers end in a closed connection instead.
    pub answers_to_lose: usize,
    /// So many of the next PUTs vanish, on a connection that stays open.
    pub puts_to_swallow: usize,
    /// The method and target of each request so far.
    pub requests: Vec<String>,
}

/// Starts relaying, and gives the URL to use.
pub fn start(route: Arc<Mutex<Route>>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let target = route.lock().unwrap().target.clone();
            if let Some(Ok(server)) = target.map(TcpStream::connect) {
                let route = route.clone();
                thread::spawn(move || connect(&client, &server, &route));
            }
        }
    });
    url
}

fn connect(client: &TcpStream, server: &TcpStream, route: &Mutex<Route>) {
    // Any error means that one side has hung up, which is passed on to the other.
    let _ = client.set_nodelay(true).and(server.set_nodelay(true));
    thread::scope(|scope| {
        scope.spawn(|| {
            let _ = io::copy(&mut Recorded { client, route }, &mut &*server);
            let _ = server.shutdown(Shutdown::Both);
        });
        let _ = io::copy(&mut Lossy { server, route }, &mut &*client);
        let _ = client.shutdown(Shutdown::Both);
    });
}

struct Lossy<'a> {
    server: &'a TcpStream,
    route: &'a Mutex<Route>,
}

impl Read for Lossy<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.server.read(buffer)?;
        let mut route = self.route.lock().unwrap();
        if read > 0 && route.answers_to_lose > 0 {
            route.answers_to_lose -= 1;
            return Ok(0);
        }
        Ok(read)
    }
}

struct Recorded<'a> {
    client: &'a TcpStream,
    route: &'a Mutex<Route>,
}

impl Read for Recorded<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.client.read(buffer)?;
        let mut route = self.route.lock().unwrap();
        if let Some((line, _)) = String::from_utf8_lossy(&buffer[..read]).split_once(" HTTP/1.1\r")
        {
            route.requests.push(line.to_owned());
            if line.starts_with("PUT ") && route.puts_to_swallow > 0 {
                route.puts_to_swallow -= 1;
                drop(route);
                return io::copy(&mut self.client, &mut io::sink()).map(|_| 0);
            }
        }
        Ok(read)
    }
}
