//! Creates or truncates a file that only the current user can read.

use std::fs::File;
use std::io;
use std::path::Path;

#[cfg(unix)]
pub(crate) fn create_private(path: &Path) -> io::Result<File> {
    use std::os::unix::fs::OpenOptionsExt;

    File::options().write(true).create(true).truncate(true).mode(0o600).open(path)
}

#[cfg(windows)]
pub(crate) fn create_private(path: &Path) -> io::Result<File> {
    use std::os::windows::fs::OpenOptionsExt;

    use windows_permissions::constants::{AccessRights, SeObjectType, SecurityInformation};
    use windows_permissions::{LocalBox, SecurityDescriptor, utilities, wrappers};

    let rights = AccessRights::GenericWrite | AccessRights::ReadControl | AccessRights::WriteDac;
    let mut options = File::options();
    // Share mode 0 stops other processes from opening the file while it still has the permissions that it
    // inherited from its folder.
    options.write(true).create(true).truncate(true).access_mode(rights.bits()).share_mode(0);
    let mut file = options.open(path)?;
    let user_alone: LocalBox<SecurityDescriptor> =
        format!("D:P(A;;FA;;;{})", utilities::current_process_sid()?).parse()?;
    let what = SecurityInformation::Dacl | SecurityInformation::ProtectedDacl;
    let kind = SeObjectType::SE_FILE_OBJECT;
    wrappers::SetSecurityInfo(&mut file, kind, what, None, None, user_alone.dacl(), None)?;
    Ok(file)
}
