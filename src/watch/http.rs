//! Serves one page, whatever other clients do or fail to do.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::console::note;
use crate::output::metrics::CONTENT_TYPE;
use crate::recorder::POLL_INTERVAL;

/// Past this, each new connection closes the oldest.
const MAX_CONNECTIONS: usize = 32;
const MAX_REQUEST_BYTES: usize = 8192;
const MAX_HEADERS: usize = 64;
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Page(Arc<Mutex<String>>);

impl Page {
    pub fn set(&self, text: String) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = text;
    }

    fn get(&self) -> String {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }
}

/// The status of the reply, and whether the request was HEAD.
fn judge(mut stream: &TcpStream) -> io::Result<(&'static str, bool)> {
    let (mut buffer, mut length) = ([0; MAX_REQUEST_BYTES], 0);
    loop {
        let count = stream.read(&mut buffer[length..])?;
        length += count;
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        let parsed = request.parse(&buffer[..length]);
        let status = match (
            parsed,
            request.method,
            request.path.and_then(|path| path.split('?').next()),
        ) {
            (Ok(httparse::Status::Partial), ..) if count > 0 => continue,
            (Err(_) | Ok(httparse::Status::Partial), ..) => "400 Bad Request",
            (_, Some("GET" | "HEAD"), Some("/metrics")) => "200 OK",
            (_, Some("GET" | "HEAD"), _) => "404 Not Found",
            _ => "501 Not Implemented",
        };
        return Ok((status, request.method == Some("HEAD")));
    }
}

fn answer(mut stream: &TcpStream, page: &Page) -> io::Result<()> {
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.set_write_timeout(Some(PATIENCE))?;
    let (status, is_head) = judge(stream)?;
    let body = match status {
        "200 OK" => page.get(),
        _ => "Only GET /metrics is served.\n".into(),
    };
    let (length, body) = (body.len(), if is_head { "" } else { &body });
    let reply = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {CONTENT_TYPE}\r\nContent-Length: {length}\r\n\
         Connection: close\r\n\r\n{body}"
    );
    stream.write_all(reply.as_bytes())
}

fn accept(listener: &TcpListener, page: &Page) {
    let mut open = VecDeque::<Weak<TcpStream>>::new();
    for stream in listener.incoming() {
        let Ok(stream) = stream.map(Arc::new) else {
            thread::sleep(POLL_INTERVAL); // Out of descriptors, most likely.
            continue;
        };
        open.retain(|stream| stream.strong_count() > 0);
        if open.len() >= MAX_CONNECTIONS
            && let Some(oldest) = open.pop_front().and_then(|oldest| oldest.upgrade())
        {
            let _ = oldest.shutdown(Shutdown::Both);
        }
        open.push_back(Arc::downgrade(&stream));
        let page = page.clone();
        let _closed_if_it_fails = thread::Builder::new().spawn(move || answer(&stream, &page));
    }
}

pub fn serve(address: SocketAddr, text: String) -> Result<Page> {
    let listener = TcpListener::bind(address)
        .with_context(|| format!("cannot listen on {address}; give --listen another port"))?;
    note(format_args!(
        "Serving http://{}/metrics",
        listener.local_addr()?
    ));
    let page = Page(Arc::new(Mutex::new(text)));
    let served = page.clone();
    thread::Builder::new().spawn(move || accept(&listener, &served))?;
    Ok(page)
}
