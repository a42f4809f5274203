//! MIT's GSSAPI library, behind types that release what they hold.
#![expect(unsafe_code, reason = "calls a C library")]

use flumen_core::error::printable;
use flumen_core::{Error, Result};
use libloading::Library;
use std::ffi::{CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

const NAME: &str = "libgssapi_krb5.so.2";

// From gssapi.h.
const ERROR_BITS: u32 = 0xffff_0000;
const COMPLETE: u32 = 0;
const CREDENTIALS_EXPIRED: u32 = 11 << 16;
/// Mutual proof, no replays, in sequence, confidentiality and integrity.
const FLAGS: u32 = 2 | 4 | 8 | 16 | 32;
const MAJOR_CODE: c_int = 1;
const MINOR_CODE: c_int = 2;
const KERBEROS: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02";
const PRINCIPAL_NAME: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02\x01";
const SERVICE_AT_HOST: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x01\x04";

/// Null, or the library's.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Handle(*mut c_void);

// SAFETY: the library lets any thread use a handle, one at a time. Handles are not `Sync`.
unsafe impl Send for Handle {}

/// An optional argument that is left out.
type Unused = Handle;
const NO: Handle = Handle(null_mut());

/// `gss_buffer_desc` and `gss_OID_set_desc` count in a `size_t`; `gss_OID_desc` and `gss_key_value_set_desc` in a `u32`.
#[repr(C)]
struct Counted<N, T>(N, *const T);
type Buffer = Counted<usize, u8>;
type Oid = Counted<u32, u8>;
type Store = Counted<u32, [*const c_char; 2]>;

fn buffer(bytes: &[u8]) -> Buffer {
    Counted(bytes.len(), bytes.as_ptr())
}

fn oid(bytes: &'static [u8]) -> Oid {
    Counted(bytes.len() as u32, bytes.as_ptr())
}

/// A `gss` function takes a place for its minor status first, and returns its major status. The `krb5` ones are in
/// a library that this one loads.
macro_rules! functions {
    (gss { $($name:ident($($parameter:ty),*),)* } krb5 { $($other:ident: $type:ty,)* }) => {
        struct Gss {
            $($name: unsafe extern "C" fn(&mut u32, $($parameter),*) -> u32,)*
            $($other: $type,)*
            _library: Library,
        }

        // SAFETY: the library needs nothing of its caller to load, and these are the types in gssapi.h, gssapi_ext.h
        // and krb5.h. The pointers live in a static beside the library, which is never unloaded.
        static GSS: LazyLock<Result<Gss, libloading::Error>> = LazyLock::new(|| unsafe {
            let library = Library::new(NAME)?;
            Ok(Gss {
                $($name: *library.get(concat!("gss_", stringify!($name)))?,)*
                $($other: *library.get(concat!("krb5_", stringify!($other)))?,)*
                _library: library,
            })
        });
    };
}

functions! {
    gss {
        import_name(&Buffer, &Oid, &mut Handle),
        display_name(Handle, &mut Buffer, Unused),
        acquire_cred_from(Handle, u32, &Counted<usize, Oid>, c_int, Option<&Store>, &mut Handle, Unused, Unused),
        inquire_cred(Handle, &mut Handle, &mut u32, Unused, Unused),
        init_sec_context(Handle, &mut Handle, Handle, &Oid, u32, u32, Unused, &Buffer, Unused, &mut Buffer, Unused, Unused),
        accept_sec_context(&mut Handle, Handle, &Buffer, Unused, &mut Handle, Unused, &mut Buffer, Unused, Unused, Unused),
        wrap(Handle, c_int, u32, &Buffer, Unused, &mut Buffer),
        unwrap(Handle, &Buffer, &mut Buffer, &mut c_int, Unused),
        display_status(u32, c_int, Unused, &mut u32, &mut Buffer),
        release_buffer(&mut Buffer),
        release_name(&mut Handle),
        release_cred(&mut Handle),
        delete_sec_context(&mut Handle, Unused),
    }
    krb5 {
        init_context: unsafe extern "C" fn(&mut Handle) -> i32,
        free_context: unsafe extern "C" fn(Handle),
        cc_resolve: unsafe extern "C" fn(Handle, *const c_char, &mut Handle) -> i32,
        cc_destroy: unsafe extern "C" fn(Handle, Handle) -> i32,
    }
}

impl Gss {
    fn load() -> Result<&'static Self> {
        GSS.as_ref()
            .map_err(|error| Error::retry(format_args!("cannot load {NAME}, which MIT Kerberos installs: {error}")))
    }

    /// Makes a call that fills a buffer. Returns its major and minor status, and the contents.
    fn output(&self, call: impl FnOnce(&mut u32, &mut Buffer) -> u32) -> (u32, u32, Vec<u8>) {
        let (mut minor, mut out) = (0, Counted(0, null()));
        let major = call(&mut minor, &mut out);
        // SAFETY: the library left the buffer empty, or pointed it at that many bytes which are ours until released.
        let bytes =
            if out.1.is_null() { Vec::new() } else { unsafe { std::slice::from_raw_parts(out.1, out.0) }.to_vec() };
        // SAFETY: as above; an empty buffer may be released.
        unsafe { (self.release_buffer)(&mut 0, &mut out) };
        (major, minor, bytes)
    }

    /// Returns whether the call is complete, and its output; or its failure in the library's own words.
    fn checked(&self, call: impl FnOnce(&mut u32, &mut Buffer) -> u32) -> Result<(bool, Vec<u8>)> {
        let (major, minor, bytes) = self.output(call);
        if major & ERROR_BITS == 0 {
            return Ok((major == COMPLETE, bytes));
        }
        let (code, kind) =
            if minor == 0 || major == CREDENTIALS_EXPIRED { (major, MAJOR_CODE) } else { (minor, MINOR_CODE) };
        // SAFETY: a null mechanism is the default one.
        let (.., words) =
            self.output(|minor, out| unsafe { (self.display_status)(minor, code, kind, NO, &mut 0, out) });
        Err(Error::retry(printable(words.strip_suffix(b"\0").unwrap_or(&words))))
    }
}

pub struct Name(&'static Gss, Handle);

impl Name {
    pub fn of_principal(principal: &str) -> Result<Self> {
        Self::import(principal, PRINCIPAL_NAME)
    }

    pub fn of_service(service: &str, host: &str) -> Result<Self> {
        Self::import(&format!("{service}@{host}"), SERVICE_AT_HOST)
    }

    fn import(text: &str, kind: &'static [u8]) -> Result<Self> {
        let gss = Gss::load()?;
        let mut name = Self(gss, NO);
        // SAFETY: the library copies the name and its kind.
        gss.checked(|minor, _| unsafe { (gss.import_name)(minor, &buffer(text.as_bytes()), &oid(kind), &mut name.1) })?;
        Ok(name)
    }

    fn text(&self) -> Result<String> {
        // SAFETY: the handle is the library's.
        Ok(printable(&self.0.checked(|minor, out| unsafe { (self.0.display_name)(minor, self.1, out, NO) })?.1))
    }
}

impl Drop for Name {
    fn drop(&mut self) {
        // SAFETY: it is released once. For a null handle the library only returns an error.
        unsafe { (self.0.release_name)(&mut 0, &mut self.1) };
    }
}

pub enum Usage {
    Initiate = 1,
    Accept = 2,
}

pub struct Credentials(&'static Gss, Handle);

impl Credentials {
    /// `store` says where keys and tickets are. With a `client_keytab` and an empty `ccache`, this asks the KDC.
    pub fn acquire(name: Option<&Name>, usage: Usage, store: &[(&str, &str)]) -> Result<Self> {
        let gss = Gss::load()?;
        let c_text = |text: &str| CString::new(text).map_err(|_| Error::retry("a file's name holds a NUL"));
        let texts: Vec<_> =
            store.iter().map(|(key, value)| Ok([c_text(key)?, c_text(value)?])).collect::<Result<_>>()?;
        let pairs: Vec<_> = texts.iter().map(|[key, value]| [key.as_ptr(), value.as_ptr()]).collect();
        let (store, kerberos) = (Counted(pairs.len() as u32, pairs.as_ptr()), oid(KERBEROS));
        let (store, only_kerberos) = (Some(&store).filter(|_| !pairs.is_empty()), Counted(1, &raw const kerberos));
        let (name, mut this) = (name.map_or(NO, |name| name.1), Self(gss, NO));
        // SAFETY: what the pointers name outlives the call; a null name is the default principal.
        gss.checked(|minor, _| unsafe {
            (gss.acquire_cred_from)(minor, name, 0, &only_kerberos, usage as c_int, store, &mut this.1, NO, NO)
        })?;
        Ok(this)
    }

    /// Whose they are, and how long they last.
    pub fn describe(&self) -> Result<(String, Duration)> {
        let (mut name, mut seconds) = (Name(self.0, NO), 0);
        // SAFETY: the handle is the library's.
        self.0
            .checked(|minor, _| unsafe { (self.0.inquire_cred)(minor, self.1, &mut name.1, &mut seconds, NO, NO) })?;
        if seconds == 0 {
            return Err(Error::retry("the ticket has expired"));
        }
        Ok((name.text()?, Duration::from_secs(seconds.into())))
    }
}

impl Drop for Credentials {
    fn drop(&mut self) {
        // SAFETY: as for a name.
        unsafe { (self.0.release_cred)(&mut 0, &mut self.1) };
    }
}

/// One side of one exchange.
pub struct Context(Credentials, Handle);

impl Context {
    pub fn new(credentials: Credentials) -> Self {
        Self(credentials, NO)
    }

    /// Takes the server's token, empty at first. Returns whether that completes the exchange, and our answer.
    pub fn initiate(&mut self, server: &Name, token: &[u8]) -> Result<(bool, Vec<u8>)> {
        let (Credentials(gss, own), kerberos, token) = (&self.0, oid(KERBEROS), buffer(token));
        let (context, flags) = (&mut self.1, FLAGS);
        // SAFETY: the handles are the library's.
        gss.checked(|minor, out| unsafe {
            (gss.init_sec_context)(minor, *own, context, server.1, &kerberos, flags, 0, NO, &token, NO, out, NO, NO)
        })
    }

    /// Takes the client's only token. Returns who it is, and our answer.
    pub fn accept(&mut self, token: &[u8]) -> Result<(String, Vec<u8>)> {
        let (Credentials(gss, own), context) = (&self.0, &mut self.1);
        let mut client = Name(gss, NO);
        // SAFETY: the handles are the library's.
        let (is_complete, answer) = gss.checked(|minor, out| unsafe {
            (gss.accept_sec_context)(minor, context, *own, &buffer(token), NO, &mut client.1, NO, out, NO, NO, NO)
        })?;
        if is_complete {
            Ok((client.text()?, answer))
        } else {
            Err(Error::retry("the client has not proved who it is"))
        }
    }

    pub fn wrap(&mut self, plain: &[u8], encrypt: bool) -> Result<Vec<u8>> {
        let (gss, encrypt) = (self.0.0, encrypt.into());
        // SAFETY: the handle is the library's.
        Ok(gss.checked(|minor, out| unsafe { (gss.wrap)(minor, self.1, encrypt, 0, &buffer(plain), NO, out) })?.1)
    }

    pub fn unwrap(&mut self, wrapped: &[u8], must_be_encrypted: bool) -> Result<Vec<u8>> {
        let (gss, mut was_encrypted) = (self.0.0, 0);
        // SAFETY: the handle is the library's.
        let (is_in_sequence, plain) = gss.checked(|minor, out| unsafe {
            (gss.unwrap)(minor, self.1, &buffer(wrapped), out, &mut was_encrypted, NO)
        })?;
        if !is_in_sequence || (must_be_encrypted && was_encrypted == 0) {
            return Err(Error::retry("a message is out of sequence, or lacks the agreed protection"));
        }
        Ok(plain)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: as for a name.
        unsafe { (self.0.0.delete_sec_context)(&mut 0, &mut self.1, NO) };
    }
}

/// A ticket cache in this process's memory. The library keeps such a cache until it is destroyed.
#[derive(Debug)]
pub struct PrivateCache(String);

impl PrivateCache {
    pub fn new() -> Self {
        static MADE: AtomicU64 = AtomicU64::new(0);
        Self(format!("MEMORY:flumen-{}", MADE.fetch_add(1, Ordering::Relaxed)))
    }

    pub fn name(&self) -> &str {
        &self.0
    }
}

impl Drop for PrivateCache {
    fn drop(&mut self) {
        let (Ok(gss), Ok(name)) = (Gss::load(), CString::new(self.name())) else { return };
        let (mut context, mut cache) = (NO, NO);
        // SAFETY: each handle is used only if the library gave it, and is released once.
        unsafe {
            if (gss.init_context)(&mut context) == 0 {
                if (gss.cc_resolve)(context, name.as_ptr(), &mut cache) == 0 {
                    (gss.cc_destroy)(context, cache);
                }
                (gss.free_context)(context);
            }
        }
    }
}
