// A client for a Muster tracker, in one file. It needs .NET Standard 2.0 and C# 7, and no packages.
// Licensed under MIT or Apache-2.0, at your option.

using System;
using System.Collections;
using System.Collections.Concurrent;
using System.Collections.Generic;
using System.Diagnostics;
using System.IO;
using System.Linq;
using System.Net;
using System.Net.Http;
using System.Net.Sockets;
using System.Runtime.Serialization;
using System.Runtime.Serialization.Json;
using System.Security.Cryptography;
using System.Text;
using System.Threading;
using System.Threading.Tasks;

#pragma warning disable 649 // The serializer sets the fields of replies.

namespace Muster
{
    /// <summary>Any failure but a cancellation.</summary>
    public abstract class MusterException : Exception
    {
        internal MusterException(string message, Exception cause = null) : base(message, cause) { }
    }

    /// <summary>No reply came, or none that a tracker makes.</summary>
    public sealed class UnreachableException : MusterException
    {
        internal UnreachableException(string message, Exception cause = null) : base(message, cause) { }
    }

    /// <summary>A join found no way to the host. The message tells the player what to do.</summary>
    public sealed class BlockedException : MusterException
    {
        internal BlockedException(string message) : base(message) { }
    }

    /// <summary>The tracker said no. The message names the field or limit, and the way out.</summary>
    public sealed class RefusedException : MusterException
    {
        /// <summary>For programs, such as <c>banned</c>.</summary>
        public readonly string Code;
        public readonly TimeSpan? RetryAfter;

        internal RefusedException(string code, string detail, TimeSpan? retryAfter) : base(detail)
        {
            Code = code;
            RetryAfter = retryAfter;
        }
    }

    /// <summary>What a server says about itself. One that is null is left out.</summary>
    [DataContract]
    public class Fields
    {
        [DataMember(Name = "name", EmitDefaultValue = false)] public string Name;
        [DataMember(Name = "map", EmitDefaultValue = false)] public string Map;
        [DataMember(Name = "mode", EmitDefaultValue = false)] public string Mode;
        [DataMember(Name = "version", EmitDefaultValue = false)] public string Version;
        [DataMember(Name = "players", EmitDefaultValue = false)] public int Players;
        [DataMember(Name = "max_players", EmitDefaultValue = false)] public int MaxPlayers;
        [DataMember(Name = "bots", EmitDefaultValue = false)] public int Bots;
        [DataMember(Name = "password", EmitDefaultValue = false)] public bool Password;
        [DataMember(Name = "meta", EmitDefaultValue = false)] public Dictionary<string, string> Meta;
        [DataMember(Name = "tags", EmitDefaultValue = false)] public List<string> Tags;
        /// <summary>This and the next two are large fields, which only a look-up gives.</summary>
        [DataMember(Name = "description", EmitDefaultValue = false)] public string Description;
        [DataMember(Name = "player_names", EmitDefaultValue = false)] public List<string> PlayerNames;
        [DataMember(Name = "mods", EmitDefaultValue = false)] public List<string> Mods;
        /// <summary>In no list, and found only by its join code.</summary>
        [DataMember(Name = "private", EmitDefaultValue = false)] public bool Private;
        [DataMember(Name = "joinable", EmitDefaultValue = false)] internal bool joinable;
        [DataMember(Name = "lan", EmitDefaultValue = false)] internal string lan;
        [DataMember(Name = "identity", EmitDefaultValue = false)] internal string identity;
    }

    /// <summary>A listed server.</summary>
    [DataContract]
    public sealed class Server : Fields
    {
        [DataMember] string ip;
        [DataMember] int port;
        /// <summary>What to keep a favourite by, if it is not null.</summary>
        [DataMember(Name = "id")] public string Id;
        [DataMember(Name = "publisher")] public string Publisher;
        [DataMember(Name = "country")] public string Country;
        [DataMember(Name = "reachable")] public bool? Reachable;

        public IPEndPoint Address => new IPEndPoint(IPAddress.Parse(ip), port);
        /// <summary>Get to it with <see cref="Tracker.JoinAsync"/>.</summary>
        public bool Joinable => joinable;
    }

    /// <summary>A list's URL parameters, such as <c>{ "map", "dust" }</c>. One may be repeated.</summary>
    public sealed class Filters : IEnumerable<string>
    {
        readonly List<string> pairs = new List<string>();

        public void Add(string name, string value) => pairs.Add($"{Uri.EscapeDataString(name)}={Uri.EscapeDataString(value)}");
        public IEnumerator<string> GetEnumerator() => pairs.GetEnumerator();
        IEnumerator IEnumerable.GetEnumerator() => GetEnumerator();
    }

    /// <summary>One tracker, such as <c>https://tracker.example.com:8443</c>. Keep it, and use it from any thread.</summary>
    public sealed class Tracker : IDisposable
    {
        const int RateLimitRetries = 5;
        const string PingPort = "Muster-Ping-Port";
        readonly HttpClient http;
        readonly string url;

        /// <summary>How long one request may take.</summary>
        public TimeSpan Timeout = TimeSpan.FromSeconds(10);

        /// <summary>Give a handler to trust a self-signed certificate.</summary>
        public Tracker(string url, HttpMessageHandler handler = null)
        {
            this.url = new Uri(url).AbsoluteUri.TrimEnd('/');
            handler = handler ?? new HttpClientHandler { AutomaticDecompression = DecompressionMethods.GZip };
            http = new HttpClient(handler) { Timeout = System.Threading.Timeout.InfiniteTimeSpan };
            http.DefaultRequestHeaders.ExpectContinue = false;
        }

        public void Dispose() => http.Dispose();

        /// <summary>Every server that matches or, if the filters have a <c>limit</c>, the first so many.</summary>
        public async Task<List<Server>> ListAsync(string game, Filters filters = null, CancellationToken cancel = default(CancellationToken))
        {
            var pairs = (filters ?? new Filters()).ToList();
            var isOnePage = pairs.Any(pair => pair.StartsWith("limit=", StringComparison.Ordinal));
            var all = new List<Server>();
            for (var cursor = ""; cursor != null;)
            {
                var query = string.Join("&", pairs.Concat(new[] { "cursor=" + Uri.EscapeDataString(cursor) }));
                var page = await GetAsync(game, "servers?" + query, cancel);
                all.AddRange(page.servers);
                cursor = isOnePage ? null : page.next;
            }
            return all;
        }

        /// <summary>One server with its large fields, by its id, join code or <c>IP:PORT</c>. Null if it is not listed.</summary>
        public async Task<Server> LookUpAsync(string game, string server, CancellationToken cancel = default(CancellationToken))
        {
            try { return (await GetAsync(game, "lookup/" + Uri.EscapeDataString(server), cancel)).server; }
            catch (RefusedException refusal) when (refusal.Code == "not_registered") { return null; }
        }

        /// <summary>Prepares to list the server that players join on <paramref name="port"/>.</summary>
        public Listing Announce(string game, int port, Fields fields) => new Listing(this, game, port, fields);

        /// <summary>Opens a way from the game's bound IPv4 socket to a joinable server, given as for a look-up, and
        /// returns where to connect from that socket. Nothing else may use it meanwhile. It fails within 10 s.</summary>
        public async Task<IPEndPoint> JoinAsync(string game, string server, Socket socket, CancellationToken cancel = default(CancellationToken))
        {
            var body = Json.Write(new JoinRequest { server = server, lan = Datagrams.Lan(socket) });
            Datagrams.IgnoreReports(socket);
            for (var clock = Stopwatch.StartNew(); ;)
            {
                try
                {
                    var limit = TimeSpan.FromMilliseconds(Math.Min(3000, 8000 - clock.ElapsedMilliseconds));
                    var offer = await WithinAsync(limit, late => AskForDatagramsAsync(Request(HttpMethod.Post, game, "joins", null, body), late), cancel);
                    var host = await Datagrams.PunchAsync(socket, offer, clock, cancel);
                    return host ?? throw new UnreachableException("the tracker cannot tell the host just now; try again");
                }
                catch (MusterException error) when (error is UnreachableException || (error as RefusedException)?.RetryAfter != null)
                {
                    var wait = (error as RefusedException)?.RetryAfter ?? TimeSpan.FromSeconds(1);
                    if (clock.Elapsed + wait > TimeSpan.FromSeconds(7)) throw;
                    await Task.Delay(wait, cancel);
                }
            }
        }

        async Task<Reply> GetAsync(string game, string path, CancellationToken cancel)
        {
            for (var retries = 0; ; retries++)
            {
                try { return await AskAsync(Request(HttpMethod.Get, game, path), Timeout, cancel); }
                catch (RefusedException refusal) when (refusal.Code == "rate_limited" && retries < RateLimitRetries)
                {
                    await Task.Delay(refusal.RetryAfter ?? TimeSpan.FromSeconds(1), cancel);
                }
            }
        }

        internal HttpRequestMessage Request(HttpMethod method, string game, string path, string key = null, byte[] body = null)
        {
            var request = new HttpRequestMessage(method, $"{url}/v1/games/{Uri.EscapeDataString(game)}/{path}");
            if (key != null) request.Headers.Add("Authorization", "Bearer " + key);
            if (body != null) request.Content = new ByteArrayContent(body);
            return request;
        }

        internal async Task<Reply> AskAsync(HttpRequestMessage request, TimeSpan limit, CancellationToken cancel)
        {
            using (var response = await OpenAsync(request, limit, cancel))
            {
                if (response.StatusCode == HttpStatusCode.NoContent) return null;
                var reply = Json.Read<Reply>(await WithinAsync(limit, _ => response.Content.ReadAsByteArrayAsync(), cancel));
                if (response.Headers.Contains(PingPort)) int.TryParse(response.Headers.GetValues(PingPort).First(), out reply.pingPort);
                return reply;
            }
        }

        /// <summary>Returns once the headers of a success have come.</summary>
        internal async Task<HttpResponseMessage> OpenAsync(HttpRequestMessage request, TimeSpan limit, CancellationToken cancel)
        {
            var response = await WithinAsync(limit, late => http.SendAsync(request, HttpCompletionOption.ResponseHeadersRead, late), cancel);
            if (response.IsSuccessStatusCode) return response;
            using (response)
            {
                var problem = Json.Read<Reply>(await WithinAsync(limit, _ => response.Content.ReadAsByteArrayAsync(), cancel));
                if (problem.code == null) throw new UnreachableException($"{url} answered with status {(int)response.StatusCode}");
                throw new RefusedException(problem.code, problem.detail, response.Headers.RetryAfter?.Delta);
            }
        }

        /// <summary>It does not wait for work that cannot be cancelled, which ends when its response is disposed.</summary>
        internal async Task<T> WithinAsync<T>(TimeSpan limit, Func<CancellationToken, Task<T>> work, CancellationToken cancel)
        {
            using (var late = CancellationTokenSource.CreateLinkedTokenSource(cancel))
            {
                try
                {
                    var working = work(late.Token);
                    if (await Task.WhenAny(working, Task.Delay(limit, late.Token)) == working) return await working;
                    throw new TimeoutException($"no answer within {limit.TotalSeconds} s");
                }
                catch (Exception cause) when (!(cause is MusterException))
                {
                    cancel.ThrowIfCancellationRequested();
                    throw new UnreachableException($"cannot reach {url}: {cause.GetBaseException().Message}", cause);
                }
                finally { late.Cancel(); }
            }
        }

        /// <summary>Also finds where the reply's ticket or locate is to go, if it has one.</summary>
        internal async Task<Reply> AskForDatagramsAsync(HttpRequestMessage request, CancellationToken cancel)
        {
            var reply = await AskAsync(request, Timeout, cancel);
            if ((reply.ticket ?? reply.locate) == null) return reply;
            var all = await WithinAsync(Timeout, _ => Dns.GetHostAddressesAsync(new Uri(url).DnsSafeHost), cancel);
            var ip = all.FirstOrDefault(address => address.AddressFamily == AddressFamily.InterNetwork);
            reply.pings = new IPEndPoint(ip ?? throw new BlockedException($"{url} has no IPv4 address"), reply.pingPort);
            return reply;
        }
    }

    /// <summary>Keeps one server listed. Set its properties and events before <see cref="RunAsync"/>.</summary>
    public sealed class Listing
    {
        static readonly string[] AboutFields = { "invalid", "too_large", "text_refused" };
        static readonly string[] Hopeless = { "game_refused", "tls_required", "not_found", "wrong_publisher", "publisher_required" };

        /// <summary>A secret of 16 to 256 characters. Keep it on disk, and the server keeps its id, and is listed
        /// again at once after a crash. No two servers may share one.</summary>
        public string Identity = Secret();
        /// <summary>Never ship one to players.</summary>
        public string PublisherToken;
        /// <summary>The game's bound IPv4 socket, to let players in through a router that forwards no port.</summary>
        public Socket GameSocket;

        /// <summary>For the first time or again, and with the join code of a private or joinable server.</summary>
        public event Action<Server, string> Listed;
        /// <summary>Something failed, and will be tried again after this long.</summary>
        public event Action<MusterException, TimeSpan> Retrying;
        /// <summary>An update was refused, and the fields keep their old values.</summary>
        public event Action<RefusedException> Rejected;

        readonly Tracker tracker;
        readonly string game, path, key = Secret();
        readonly SemaphoreSlim changed = new SemaphoreSlim(0);
        readonly ConcurrentDictionary<IPAddress, DateTime> introduced = new ConcurrentDictionary<IPAddress, DateTime>();
        readonly Random random = new Random(Guid.NewGuid().GetHashCode());
        Fields fields;
        CancellationTokenSource waiting;

        internal Listing(Tracker tracker, string game, int port, Fields fields)
        {
            this.tracker = tracker;
            this.game = game;
            this.fields = Json.Read<Fields>(Json.Write(fields));
            path = "servers/" + port;
        }

        /// <summary>It never waits, so a game may call it every frame. Changes are sent at most five times a second.</summary>
        public void Update(Action<Fields> change)
        {
            lock (changed)
            {
                change(fields);
                if (changed.CurrentCount == 0) changed.Release();
            }
        }

        /// <summary>Whether a datagram that came to <see cref="GameSocket"/> is Muster's, and not the game's.</summary>
        public bool Intercept(byte[] datagram, int length, IPEndPoint sender)
        {
            var kind = Datagrams.KindOf(datagram, length);
            // Nobody must be able to aim the host at an address that has proved nothing.
            if (kind == 'k' && introduced.TryGetValue(sender.Address, out var until) && DateTime.UtcNow < until)
                Datagrams.Send(GameSocket, Datagrams.Hello, sender);
            return kind >= 0;
        }

        /// <summary>Stays listed until it is cancelled, and then unlists and returns. It fails only if the tracker
        /// will never take this server.</summary>
        public async Task RunAsync(CancellationToken stop)
        {
            try { await StayListedAsync(stop); }
            catch (OperationCanceledException) when (stop.IsCancellationRequested) { }
            finally
            {
                waiting?.Cancel();
                try { await tracker.AskAsync(tracker.Request(HttpMethod.Delete, game, path, key), tracker.Timeout, CancellationToken.None); }
                catch (MusterException) { /* It will expire. */ }
            }
        }

        // A PUT registers, updates and renews alike, so it also mends a tracker that has forgotten the server.
        async Task StayListedAsync(CancellationToken stop)
        {
            byte[] accepted = null;
            string registration = null;
            for (var failures = 0; ;)
            {
                var body = Snapshot();
                try
                {
                    var request = tracker.Request(HttpMethod.Put, game, path, key, body);
                    if (PublisherToken != null) request.Headers.Add("Muster-Publisher", PublisherToken);
                    var reply = await tracker.AskForDatagramsAsync(request, stop);
                    // Twice, since one may be lost and its answer goes to the game.
                    for (var copy = 0; copy < 2 && reply.locate != null; copy++) Datagrams.Send(GameSocket, Datagrams.FromHex(reply.locate), reply.pings);
                    if (reply.ping + reply.join_code != registration)
                    {
                        // A stream is good for only one registration.
                        waiting?.Cancel();
                        waiting = new CancellationTokenSource();
                        if (GameSocket != null) _ = WaitForPlayersAsync(waiting.Token);
                        Listed?.Invoke(reply.server, reply.join_code);
                    }
                    accepted = body;
                    registration = reply.ping + reply.join_code;
                    failures = 0;
                    await Task.Delay(200, stop);
                    // Routers forget a quiet flow after 30 s.
                    await changed.WaitAsync(TimeSpan.FromSeconds(Math.Min(reply.heartbeat_interval, 20)), stop);
                }
                catch (RefusedException refusal) when (AboutFields.Contains(refusal.Code) && accepted?.SequenceEqual(body) == false)
                {
                    // Unless the game has changed them again meanwhile.
                    lock (changed) fields = Json.Write(fields).SequenceEqual(body) ? Json.Read<Fields>(accepted) : fields;
                    Rejected?.Invoke(refusal);
                }
                catch (MusterException error) when (accepted != null || !AboutFields.Concat(Hopeless).Contains((error as RefusedException)?.Code))
                {
                    registration = null;
                    await BackOffAsync(error, failures++, stop);
                }
            }
        }

        byte[] Snapshot()
        {
            lock (changed)
            {
                fields.identity = Identity;
                fields.joinable = GameSocket != null;
                fields.lan = GameSocket == null ? null : Datagrams.Lan(GameSocket);
                return Json.Write(fields);
            }
        }

        // With jitter, or every server would come back in the same instant.
        Task BackOffAsync(MusterException error, int failures, CancellationToken stop)
        {
            double seconds;
            lock (random) seconds = Math.Min(15, 0.5 * Math.Pow(2, failures)) * (1 + random.NextDouble()) / 2;
            var wait = ((error as RefusedException)?.RetryAfter ?? TimeSpan.Zero) + TimeSpan.FromSeconds(seconds);
            Retrying?.Invoke(error, wait);
            return Task.Delay(wait, stop);
        }

        async Task WaitForPlayersAsync(CancellationToken stop)
        {
            Datagrams.IgnoreReports(GameSocket);
            for (var failures = 0; !stop.IsCancellationRequested;)
            {
                try
                {
                    using (var response = await tracker.OpenAsync(tracker.Request(HttpMethod.Get, game, path + "/joins", key), tracker.Timeout, stop))
                    {
                        var stream = new StreamReader(await response.Content.ReadAsStreamAsync());
                        for (failures = 0; ;)
                        {
                            var line = await tracker.WithinAsync(TimeSpan.FromSeconds(25), _ => stream.ReadLineAsync(), stop)
                                ?? throw new UnreachableException("the stream of joins has ended");
                            if (line.StartsWith("data:", StringComparison.Ordinal))
                                Greet(Json.Read<Reply>(Encoding.UTF8.GetBytes(line.Substring(5))).Addresses);
                        }
                    }
                }
                catch (MusterException error) { await Task.WhenAny(BackOffAsync(error, failures++, stop)); }
                catch (OperationCanceledException) { }
            }
        }

        async void Greet(List<IPEndPoint> player)
        {
            foreach (var old in introduced.Where(entry => entry.Value < DateTime.UtcNow)) introduced.TryRemove(old.Key, out DateTime _);
            player.ForEach(address => introduced[address.Address] = DateTime.UtcNow.AddSeconds(30));
            for (var round = 0; round < 5; round++, await Task.Delay(100))
                player.ForEach(address => Datagrams.Send(GameSocket, Datagrams.Hello, address));
        }

        static string Secret()
        {
            var bytes = new byte[24];
            using (var source = RandomNumberGenerator.Create()) source.GetBytes(bytes);
            return Convert.ToBase64String(bytes);
        }
    }

    static class Datagrams
    {
        internal static readonly byte[] Hello = Encoding.ASCII.GetBytes("MSTRh"), Knock = Encoding.ASCII.GetBytes("MSTRk");
        const int PassedOn = 0, AskAgain = 1, WrongIp = 2;

        /// <summary>The last byte of one of Muster's, or -1.</summary>
        internal static int KindOf(byte[] datagram, int length) => length == 5 && datagram.Take(4).SequenceEqual(Hello.Take(4)) ? datagram[4] : -1;

        internal static byte[] FromHex(string hex) =>
            Enumerable.Range(0, hex.Length / 2).Select(n => Convert.ToByte(hex.Substring(2 * n, 2), 16)).ToArray();

        /// <summary>A datagram that cannot be sent is as one that is lost.</summary>
        internal static void Send(Socket socket, byte[] datagram, IPEndPoint to)
        {
            try { socket.SendTo(datagram, to); }
            catch (Exception error) when (error is SocketException || error is ObjectDisposedException) { }
        }

        /// <summary>Or Windows would make the game's next read throw for each of ours that does not arrive.</summary>
        internal static void IgnoreReports(Socket socket)
        {
            const int ConnectionReset = -1744830452, NetworkReset = -1744830449;
            if (Environment.OSVersion.Platform != PlatformID.Win32NT) return;
            foreach (var report in new[] { ConnectionReset, NetworkReset }) socket.IOControl(report, new byte[4], null);
        }

        /// <summary>Where players behind the same router reach the socket, if it has a private address.</summary>
        internal static string Lan(Socket socket)
        {
            var own = (IPEndPoint)socket.LocalEndPoint ?? throw new ArgumentException("the socket must be bound");
            using (var probe = new Socket(AddressFamily.InterNetwork, SocketType.Dgram, ProtocolType.Udp))
            {
                // This sends nothing, but has the system choose a route to somewhere far away.
                try { probe.Connect(IPAddress.Parse("192.0.2.1"), 9); }
                catch (SocketException) { return null; }
                var address = own.Address.Equals(IPAddress.Any) ? ((IPEndPoint)probe.LocalEndPoint).Address : own.Address;
                var ip = address.GetAddressBytes();
                var isPrivate = ip[0] == 10 || (ip[0] == 172 && ip[1] / 16 == 1) || (ip[0] == 192 && ip[1] == 168);
                return isPrivate ? $"{address}:{own.Port}" : null;
            }
        }

        /// <summary>Null if the tracker says to ask again. It polls, since a read that is left waiting would take a
        /// datagram from the game.</summary>
        internal static async Task<IPEndPoint> PunchAsync(Socket socket, Reply offer, Stopwatch clock, CancellationToken cancel)
        {
            var host = offer.Addresses;
            var tracker = offer.pings;
            var buffer = new byte[1500];
            long? passedOn = null;
            for (long round = 0, due = 0; clock.ElapsedMilliseconds < 8000; await Task.Delay(10, cancel))
            {
                if (clock.ElapsedMilliseconds >= due)
                {
                    due = clock.ElapsedMilliseconds + 250;
                    var usual = socket.Ttl;
                    foreach (var address in host)
                    {
                        // Until the host has opened its router, ours must die on the way: some routers take an
                        // early datagram for themselves, and with it the port.
                        var mayArrive = clock.ElapsedMilliseconds - passedOn >= 1200 || !address.Address.Equals(host[0].Address);
                        socket.Ttl = mayArrive ? usual : (short)2;
                        Send(socket, Knock, address);
                    }
                    socket.Ttl = usual;
                    if (round++ % 4 == 0 || passedOn == null) Send(socket, FromHex(offer.ticket), tracker);
                }
                for (var count = 0; count < 64 && socket.Poll(0, SelectMode.SelectRead); count++)
                {
                    EndPoint from = new IPEndPoint(IPAddress.Any, 0);
                    int kind;
                    try { kind = KindOf(buffer, socket.ReceiveFrom(buffer, ref from)); }
                    catch (SocketException) { continue; /* It tells only of an earlier datagram that did not arrive. */ }
                    var sender = (IPEndPoint)from;
                    if (kind == 'h' && host.Any(address => address.Address.Equals(sender.Address))) return sender;
                    if (!sender.Equals(tracker)) continue;
                    if (kind == PassedOn) passedOn = passedOn ?? clock.ElapsedMilliseconds;
                    if (kind == AskAgain && passedOn == null) return null;
                    if (kind == WrongIp) throw new BlockedException("your network sends TCP and UDP from different addresses; turn off any proxy or VPN, or try another network");
                }
            }
            throw new BlockedException(passedOn == null
                ? $"the tracker did not answer at {tracker}; allow UDP in your firewall, or try another network"
                : "the host did not answer: it has quit, or its router or yours allows no direct connection; ask the host to forward "
                    + $"UDP port {host[0].Port}, let someone else host, or try another network");
        }
    }

    [DataContract]
    sealed class JoinRequest
    {
        [DataMember] internal string server, lan;
    }

    /// <summary>The members of every reply and event.</summary>
    [DataContract]
    sealed class Reply
    {
        [DataMember] internal string code, detail, next, ping, locate, join_code, ticket;
        [DataMember] internal double heartbeat_interval;
        [DataMember] internal Server server;
        [DataMember] internal List<Server> servers;
        [DataMember] List<Server> addresses;
        internal int pingPort;
        internal IPEndPoint pings;

        internal List<IPEndPoint> Addresses => addresses?.ConvertAll(item => item.Address) ?? new List<IPEndPoint>();
    }

    static class Json
    {
        static DataContractJsonSerializer For<T>() =>
            new DataContractJsonSerializer(typeof(T), new DataContractJsonSerializerSettings { UseSimpleDictionaryFormat = true });

        internal static byte[] Write<T>(T value)
        {
            var bytes = new MemoryStream();
            For<T>().WriteObject(bytes, value);
            return bytes.ToArray();
        }

        internal static T Read<T>(byte[] bytes)
        {
            // The reader fails at these, which any host can put in a list. It takes the last for a type's name.
            var text = Encoding.UTF8.GetString(bytes).Replace('\uFFFE', '\uFFFD').Replace('\uFFFF', '\uFFFD').Replace("{\"__type\":", "{\"\\u005f_type\":");
            try { return (T)For<T>().ReadObject(new MemoryStream(Encoding.UTF8.GetBytes(text))); }
            catch (Exception cause) when (cause is SerializationException || cause is System.Xml.XmlException)
            {
                throw new UnreachableException("the reply is not a tracker's", cause);
            }
        }
    }
}
