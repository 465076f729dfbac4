// A test game that uses the C# client, and is run by `csharp.rs`. Its arguments are the tracker's URL and a
// command, and it prints one line for each event.

using System;
using System.Linq;
using System.Net;
using System.Net.Sockets;
using System.Runtime.InteropServices;
using System.Text;
using System.Threading;
using System.Threading.Tasks;
using Muster;

static class Game
{
    // Exit without Mono's own shutdown, which sometimes waits for an idle pool thread until the test times
    // out.
    [DllImport("libc", EntryPoint = "_exit")]
    static extern void ExitAtOnce(int status);

    static void Main(string[] arguments) => ExitAtOnce(Play(arguments));

    static int Play(string[] arguments)
    {
        Console.InputEncoding = Console.OutputEncoding = new UTF8Encoding(false);
        try { Run(new Tracker(arguments[0]), arguments[1], arguments.Skip(2).ToArray()).GetAwaiter().GetResult(); }
        catch (Exception error) when (error is MusterException || error is OperationCanceledException)
        {
            Console.WriteLine(Describe(error));
            return 1;
        }
        return 0;
    }

    static string Describe(Exception error) => $"{error.GetType().Name} {(error as RefusedException)?.Code}: {error.Message}";

    static async Task Run(Tracker tracker, string command, string[] words)
    {
        var socket = new Socket(AddressFamily.InterNetwork, SocketType.Dgram, ProtocolType.Udp);
        socket.Bind(new IPEndPoint(IPAddress.Any, command == "host" ? 7777 : 0));
        switch (command)
        {
            case "announce":
                await Announce(tracker.Announce("game", 7777, new Fields { Name = words[0], Tags = words.Skip(1).ToList() }));
                break;
            case "describe":
                await Announce(tracker.Announce("game", 7777, new Fields { Description = words[0] }));
                break;
            case "host":
                var listing = tracker.Announce("example", 7777, new Fields { Private = true });
                listing.GameSocket = socket;
                listing.Listed += (_, code) => Console.WriteLine("code " + code);
                await Task.WhenAny(listing.RunAsync(CancellationToken.None), Task.Run(() => Welcome(listing, socket)));
                break;
            case "recode":
                var hidden = tracker.Announce("game", 7777, new Fields { Private = true });
                hidden.Listed += (_, code) => Console.WriteLine("code " + code);
                var running = hidden.RunAsync(CancellationToken.None);
                Console.ReadLine();
                hidden.ReplaceJoinCode();
                await running;
                break;
            case "play":
                var host = await tracker.JoinAsync("example", words[0], socket);
                socket.SendTo(Encoding.UTF8.GetBytes("may I play?"), host);
                var buffer = new byte[64];
                while (Encoding.UTF8.GetString(buffer, 0, socket.Receive(buffer)) != "welcome") { }
                Console.WriteLine($"{host} says welcome");
                break;
            case "list":
                var filters = new Filters();
                foreach (var pair in words.Select(word => word.Split('='))) filters.Add(pair[0], pair[1]);
                foreach (var server in await tracker.ListAsync("game", filters)) Console.WriteLine($"{server.Address} {server.Name}");
                break;
            case "lookup":
                foreach (var word in words)
                {
                    var found = await tracker.LookUpAsync("game", word);
                    Console.WriteLine(found == null ? "none" : $"{found.Description} {string.Join(",", found.Meta)}");
                }
                break;
            case "cancel":
                await tracker.ListAsync("game", null, new CancellationTokenSource(100).Token);
                break;
        }
    }

    // Keeps the server listed. Each line of standard input sets a new map, and an empty line stops the
    // server.
    static async Task Announce(Listing listing)
    {
        listing.Listed += (server, _) => Console.WriteLine($"listed {server.Name}");
        listing.Retrying += (error, wait) => Console.WriteLine($"waiting {(int)wait.TotalSeconds} after {Describe(error)}");
        listing.Rejected += error => Console.WriteLine($"rejected {Describe(error)}");
        var stop = new CancellationTokenSource();
        new Thread(() =>
        {
            for (string map; !string.IsNullOrEmpty(map = Console.ReadLine());) listing.Update(fields => fields.Map = map);
            stop.Cancel();
        }) { IsBackground = true }.Start();
        await listing.RunAsync(stop.Token);
    }

    static void Welcome(Listing listing, Socket socket)
    {
        for (var buffer = new byte[1500]; ;)
        {
            EndPoint sender = new IPEndPoint(IPAddress.Any, 0);
            var length = socket.ReceiveFrom(buffer, ref sender);
            if (!listing.Intercept(buffer, length, (IPEndPoint)sender)) socket.SendTo(Encoding.UTF8.GetBytes("welcome"), sender);
        }
    }
}
