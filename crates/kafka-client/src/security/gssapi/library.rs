//! MIT's GSSAPI library. It is loaded at its first use, so that the binary runs where it is not installed.
#![expect(unsafe_code, reason = "calls a C library")]

use crate::printable;
use flumen_core::{Error, Result};
use libloading::Library;
use parking_lot::Mutex;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::LazyLock;

const NAME: &str = "libgssapi_krb5.so.2";

// From gssapi.h.
const ERROR_BITS: u32 = 0xffff_0000;
const COMPLETE: u32 = 0;
const INITIATE: c_int = 1;
const MUTUAL_AND_INTEGRITY: u32 = 2 | 32;
const MAJOR_CODE: c_int = 1;
const MINOR_CODE: c_int = 2;
const KERBEROS: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02";
const PRINCIPAL_NAME: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02\x01";
const SERVICE_AT_HOST: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x01\x04";

type Handle = *mut c_void;
type Unused = *mut c_void;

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

/// Each function takes a place for its minor status first, and returns its major status.
macro_rules! functions {
    ($($name:ident($($parameter:ty),*),)*) => {
        struct Gss {
            $($name: unsafe extern "C" fn(&mut u32, $($parameter),*) -> u32,)*
            _library: Library,
        }

        // SAFETY: the library needs nothing of its caller to load, and these are the types in gssapi.h and
        // gssapi_ext.h. The pointers live in a static beside the library, which is never unloaded.
        static GSS: LazyLock<Result<Gss, libloading::Error>> = LazyLock::new(|| unsafe {
            let library = Library::new(NAME)?;
            Ok(Gss { $($name: *library.get(concat!("gss_", stringify!($name)))?,)* _library: library })
        });
    };
}

functions! {
    import_name(&Buffer, &Oid, &mut Handle),
    acquire_cred_from(Handle, u32, &Counted<usize, Oid>, c_int, Option<&Store>, &mut Handle, Unused, Unused),
    init_sec_context(Handle, &mut Handle, Handle, &Oid, u32, u32, Unused, &Buffer, Unused, &mut Buffer, Unused, Unused),
    wrap(Handle, c_int, u32, &Buffer, Unused, &mut Buffer),
    unwrap(Handle, &Buffer, &mut Buffer, Unused, Unused),
    display_status(u32, c_int, Unused, &mut u32, &mut Buffer),
    release_buffer(&mut Buffer),
    release_name(&mut Handle),
    release_cred(&mut Handle),
    delete_sec_context(&mut Handle, Unused),
}

impl Gss {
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

    /// As [`Self::output`], with a failure in the library's own words.
    fn checked(&self, call: impl FnOnce(&mut u32, &mut Buffer) -> u32) -> Result<(u32, Vec<u8>)> {
        let (major, minor, bytes) = self.output(call);
        if major & ERROR_BITS == 0 {
            return Ok((major, bytes));
        }
        let (code, kind) = if minor == 0 { (major, MAJOR_CODE) } else { (minor, MINOR_CODE) };
        // SAFETY: a null mechanism is the default one.
        let (.., words) =
            self.output(|minor, out| unsafe { (self.display_status)(minor, code, kind, null_mut(), &mut 0, out) });
        Err(Error::retry(printable(String::from_utf8_lossy(&words).trim_end_matches('\0'))))
    }
}

/// One login to one broker. Each handle is null or the library's.
pub struct Context {
    gss: &'static Gss,
    client: Handle,
    target: Handle,
    credentials: Handle,
    context: Handle,
}

// SAFETY: the library lets any thread use a handle, one at a time, which `&mut self` ensures.
unsafe impl Send for Context {}

impl Context {
    /// Gets a ticket for `service@host`, and returns the first token. Blocks while the KDC is asked.
    pub fn begin(target: &str, principal: Option<&CStr>, store: &[(&CStr, CString)]) -> Result<(Self, Vec<u8>)> {
        // A login empties and fills a cache that other connections share.
        static CACHES: Mutex<()> = Mutex::new(());
        let missing = |error| Error::retry(format_args!("cannot load {NAME}, which MIT Kerberos installs: {error}"));
        let (gss, _turn) = (GSS.as_ref().map_err(missing)?, CACHES.lock());
        let mut this =
            Self { gss, client: null_mut(), target: null_mut(), credentials: null_mut(), context: null_mut() };
        let import = |name: &[u8], kind, handle: &mut Handle| {
            // SAFETY: the library copies the name and its kind.
            gss.checked(|minor, _| unsafe { (gss.import_name)(minor, &buffer(name), &oid(kind), handle) })
        };
        import(target.as_bytes(), SERVICE_AT_HOST, &mut this.target)?;
        if let Some(principal) = principal {
            import(principal.to_bytes(), PRINCIPAL_NAME, &mut this.client)?;
        }

        let pairs: Vec<_> = store.iter().map(|(key, value)| [key.as_ptr(), value.as_ptr()]).collect();
        let (store, kerberos) = (Counted(pairs.len() as u32, pairs.as_ptr()), oid(KERBEROS));
        let (store, only_kerberos) = (Some(&store).filter(|_| !pairs.is_empty()), Counted(1, &raw const kerberos));
        let (client, into) = (this.client, &mut this.credentials);
        // SAFETY: what the pointers name outlives the call; a null name is the default principal.
        gss.checked(|minor, _| unsafe {
            (gss.acquire_cred_from)(minor, client, 0, &only_kerberos, INITIATE, store, into, null_mut(), null_mut())
        })?;
        let (_, token) = this.step(&[])?;
        Ok((this, token))
    }

    /// Checks the broker's proof of who it is, and returns the token that answers it.
    pub fn finish(&mut self, proof: &[u8]) -> Result<Vec<u8>> {
        let (major, token) = self.step(proof)?;
        if major == COMPLETE { Ok(token) } else { Err(Error::retry("the broker has not proved who it is")) }
    }

    fn step(&mut self, token: &[u8]) -> Result<(u32, Vec<u8>)> {
        let Self { gss, target, credentials, context, .. } = self;
        let (kerberos, token, flags, none) = (oid(KERBEROS), buffer(token), MUTUAL_AND_INTEGRITY, null_mut());
        // SAFETY: the handles are the library's, and the null arguments are optional.
        gss.checked(|minor, out| unsafe {
            (gss.init_sec_context)(
                minor,
                *credentials,
                context,
                *target,
                &kerberos,
                flags,
                0,
                none,
                &token,
                none,
                out,
                none,
                none,
            )
        })
    }

    pub fn wrap(&mut self, plain: &[u8]) -> Result<Vec<u8>> {
        // SAFETY: as in `step`.
        let call = |minor: &mut _, out: &mut _| unsafe {
            (self.gss.wrap)(minor, self.context, 0, 0, &buffer(plain), null_mut(), out)
        };
        Ok(self.gss.checked(call)?.1)
    }

    pub fn unwrap(&mut self, wrapped: &[u8]) -> Result<Vec<u8>> {
        // SAFETY: as in `step`.
        let call = |minor: &mut _, out: &mut _| unsafe {
            (self.gss.unwrap)(minor, self.context, &buffer(wrapped), out, null_mut(), null_mut())
        };
        Ok(self.gss.checked(call)?.1)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: each handle is released once. For a null one the library only returns an error.
        unsafe {
            (self.gss.delete_sec_context)(&mut 0, &mut self.context, null_mut());
            (self.gss.release_cred)(&mut 0, &mut self.credentials);
            (self.gss.release_name)(&mut 0, &mut self.target);
            (self.gss.release_name)(&mut 0, &mut self.client);
        }
    }
}
