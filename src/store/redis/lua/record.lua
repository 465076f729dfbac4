-- Shared helpers for the writes that decode a record. store/codec describes a record's bytes and the ranges of field
-- tags.

-- Byte offsets (from 1) of the parts of an encoded listing. The constants on the second line are field tags.
local REGISTRATION, REGISTERED_AT, TTL, FIELDS = 2, 10, 18, 22
local ID, FIRST_LARGE, LAST_LARGE, FIRST_TRACKER_TAG, FIRST_SEEN, FIRST_PERMANENT = 9, 64, 71, 128, 132, 192

-- Decodes the fields from offset `at` to the end of `bytes`, and returns a table from tag to value.
local function read_fields(bytes, at)
  local fields = {}
  while at <= #bytes do
    local tag, value
    tag, value, at = struct.unpack('>BHc0', bytes, at)
    fields[tag] = value
  end
  return fields
end

local function write_fields(fields)
  local parts = {}
  for tag in pairs(fields) do
    parts[#parts + 1] = tag
  end
  table.sort(parts)
  for n, tag in ipairs(parts) do
    parts[n] = struct.pack('>BHc0', tag, #fields[tag], fields[tag])
  end
  return table.concat(parts)
end

-- Decodes a record into a table of `keys` (its key hashes), `listing` (the encoded listing) and `fields` (the
-- listing's decoded fields). Returns nil if the record is damaged.
local function read_record(bytes)
  local kind = string.sub(bytes, 1, 1)
  local start = kind == 'K' and 34 or 2
  local listing = string.sub(bytes, start)
  local is_complete, fields = pcall(read_fields, listing, FIELDS)
  if is_complete and #listing >= FIELDS - 1 and (kind == 'K' or kind == '-') then
    return { keys = string.sub(bytes, 2, start - 1), listing = listing, fields = fields }
  end
end

-- Returns the hash of the record's current key. Comparing it with `==` takes constant time and so leaks
-- nothing, because Lua interns strings and compares only their pointers.
local function current_key(record)
  return string.sub(record.keys, 1, 16)
end

local function ttl_of(listing)
  return (struct.unpack('>I4', listing, TTL))
end

local function is_authorized(record, protocol, proof_kind, proof, new_key)
  if string.byte(record.listing) ~= tonumber(protocol) then
    return false
  elseif proof_kind == 'key' then
    return current_key(record) == proof or (new_key ~= '' and record.keys == new_key .. proof)
  elseif proof_kind == 'registration' then
    return string.sub(record.listing, REGISTRATION, REGISTERED_AT - 1) == proof
  end
  return record.keys == ''
end

-- Returns the stored record if the caller's proof of ownership matches it. Otherwise returns nil and the
-- reason for refusing the write.
local function read_owned(...)
  local bytes = redis.call('GET', record_key)
  local record = bytes and read_record(bytes)
  if record and is_authorized(record, ...) then
    return record
  end
  return nil, record and 'not_yours' or bytes and 'damaged' or 'not_registered'
end

-- Renews an existing record if `renew` is set, and stores and publishes it if it has changed. The renewal
-- must come first. When memory is full, Redis still allows PEXPIRE, and does not stop a script that has
-- already written. A listed server can therefore still update, while a new server's first write is refused.
local function rewrite(old, keys, listing, renew)
  if renew then
    redis.call('PEXPIRE', record_key, ttl_of(listing))
  end
  if keys == old.keys and listing == old.listing then
    return { 'unchanged', listing }
  end
  -- The feed entry includes the key hashes, even if only they changed, so that any front end can restore the
  -- record if Redis loses it.
  local record = (keys == '' and '-' or 'K') .. keys .. listing
  redis.call('SET', record_key, record, 'KEEPTTL')
  return reply_changed(listing, newest_id(feed), microseconds(), listed(record, redis.call('PEXPIRETIME', record_key)))
end

-- Stores the text of each large field whose digest in `new` differs from the one in `old`, and deletes the
-- texts of fields that `new` no longer has. The texts are in ARGV, starting at index `first_text`.
local function store_large(large, old, new, first_text)
  for tag = FIRST_LARGE, LAST_LARGE do
    if new[tag] and new[tag] ~= old[tag] then
      redis.call('HSET', large, name .. ':' .. (tag - FIRST_LARGE), ARGV[first_text + tag - FIRST_LARGE])
    elseif old[tag] and not new[tag] then
      redis.call('HDEL', large, name .. ':' .. (tag - FIRST_LARGE))
    end
  end
end

-- Calls `store_large` for a server that is already listed, and returns nil if that succeeds. If it fails, for
-- example because Redis is out of memory, this still renews the listing and returns the error reply.
local function change_large(large, old, ...)
  local is_stored, why = pcall(store_large, large, old.fields, ...)
  if not is_stored then
    redis.call('PEXPIRE', record_key, ttl_of(old.listing))
    return { string.find(type(why) == 'table' and why.err or why, 'OOM') and 'full' or 'damaged' }
  end
end
