"""Which vault a folder is, and which device this is, when paths and host names change.

Each vault has a *data folder* on the device, with its undo journal, pairings and proposals. People
rename, move, copy and restore their vaults, so a path cannot say whose data folder is whose. No id
is written into the vault either, since every copy would carry it. A vault that has moved must keep
its data folder, and a copy must get a new one.

Three kinds of evidence decide, the cheapest first:

1. The folder's id (`folder_ids`): its inode and creation time. A rename keeps it; a copy does not.
2. A sample of the files (`samples`), which survives a move to another drive. Copies share it, and
   so do vaults that began from the same starter.
3. The data folder's journal (`journal_evidence`): whether the notes hold what vaultos wrote.

The last two hand over a data folder only if its vault is gone from where it was (`locating`).

Start at `vaults.Vaults`, which the rest of vaultos uses as `Config.vaults`. It keeps a record of
each vault in `vaults.json` (`records`), and gives a folder without one to `recognition.recognise`.
`unlisted` covers data folders that have no record, and `merging` joins two that prove to be one
vault's. `device` stands apart: it keeps the device's name.
"""
